// What the log says about the exception that ended the job.

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "probes/host/command_line.hpp"
#include "probes/python/stacks.hpp"
#include "record/record.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;

/// It holds no reference, which would keep the frames of a handled exception alive, and all their tensors.
/// So it is recognised by its address and by the place where it left the scope.
struct Passage {
  const void* exception = nullptr;
  const void* traceback = nullptr;
  int instruction = 0;
  log::Phase phase = log::Phase::other;

  [[nodiscard]] bool is_of(PyObject* other, PyObject* other_traceback) const {
    if (other != exception || !PyTraceBack_Check(other_traceback)) return false;
    for (auto* entry = reinterpret_cast<PyTracebackObject*>(other_traceback); entry != nullptr;
         entry = entry->tb_next) {
      if (entry == traceback && entry->tb_lasti == instruction) return true;
    }
    return false;
  }
};

Passage last_passage;

void describe_exception(nb::handle exception, std::string_view message,
                        const std::vector<std::tuple<std::string, int, std::string>>& traceback) {
  std::vector<log::Frame> frames;
  frames.reserve(traceback.size());
  for (const auto& [file, line, function] : traceback) {
    frames.push_back({.file = file, .line = line, .function = function});
  }
  record::set_property(log::key::exception_message, message);
  record::set_property(log::key::exception_stack, log::stacks_text({probes::logged_stack(frames, true)}));
  // The log may have an earlier exception's, which ended only a `start()` block.
  const bool has_phase = last_passage.is_of(exception.ptr(), nb::getattr(exception, "__traceback__").ptr());
  record::set_property(log::key::exception_phase, has_phase ? name_of(last_passage.phase) : "");
}

}  // namespace

void note_exception_in_scope(std::uint64_t word, PyObject* exception, PyObject* traceback) {
  const auto phase = log::phase_numbered(record::value_of(word));
  if (record::kind_of(word) != log::Kind::phase_begin || !phase || !PyTraceBack_Check(traceback)) return;
  if (last_passage.is_of(exception, traceback)) return;  // The innermost phase has it.
  last_passage = {.exception = exception,
                  .traceback = traceback,
                  .instruction = reinterpret_cast<PyTracebackObject*>(traceback)->tb_lasti,
                  .phase = *phase};
}

void bind_exceptions(nb::module_& module) {
  module.def("without_secrets", probes::message_without_secrets);
  module.def("describe_exception", describe_exception);
}

}  // namespace stepwatch::python
