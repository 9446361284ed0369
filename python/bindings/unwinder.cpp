// Python ends a daemon thread by unwinding it, which glibc does with the shared libgcc_s. On the way through our
// frames, that calls into the copy that is linked in here, which aborts unless it has set up its table of registers.
// It does so only when it begins to unwind by itself.
#include <unwind.h>

namespace stepwatch::python {
namespace {

[[gnu::constructor]] void set_up_unwinder() {
  _Unwind_Backtrace([](_Unwind_Context* /*frame*/, void* /*argument*/) { return _URC_END_OF_STACK; }, nullptr);
}

}  // namespace
}  // namespace stepwatch::python
