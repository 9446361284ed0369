#include "interpreter.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "base/file.hpp"
#include "base/text.hpp"
#include "probes/python/stacks.hpp"

namespace stepwatch::python {
namespace {

// Python's own structures differ from release to release. So these two members are found by their values.
const void* first_interpreter_member = nullptr;
std::ptrdiff_t newest_thread_offset = 0;

/// `value` must be there.
const void* member_holding(const void* object, const void* value) {
  const auto* word = static_cast<const void* const*>(object);
  while (*word != value) ++word;
  return static_cast<const void*>(word);
}

bool is_in_runtime(const void* object, std::size_t size) {
  const auto address = reinterpret_cast<std::uintptr_t>(object);
  return address >= probes::runtime_begin && address < probes::runtime_end && size <= probes::runtime_end - address;
}

struct MappedFile {
  std::uintptr_t begin = 0;
  std::string path;
};

/// The first mapping of a file that passes the test.
template <typename Test>
std::optional<MappedFile> find_mapping(pid_t process, const Test& test) {
  const std::string maps = read_text("/proc/" + std::to_string(process) + "/maps");
  for (std::string_view rest = maps; !rest.empty();) {
    const std::string_view line = take_until(rest, '\n');
    MappedFile mapped{.begin = 0, .path = std::string{line.substr(std::min(line.find('/'), line.size()))}};
    std::from_chars(line.begin(), line.end(), mapped.begin, 16);
    if (test(mapped)) return mapped;
  }
  return std::nullopt;
}

/// A process that wasn't forked has loaded Python somewhere else.
std::optional<std::intptr_t> shift_in(pid_t process) {
  Dl_info python{};
  if (::dladdr(&PyCode_Type, &python) == 0) return std::nullopt;
  const auto base = reinterpret_cast<std::uintptr_t>(python.dli_fbase);
  const auto ours = find_mapping(::getpid(), [base](const MappedFile& file) { return file.begin == base; });
  const auto theirs = find_mapping(process, [&](const MappedFile& file) { return ours && file.path == ours->path; });
  return theirs ? std::optional{static_cast<std::intptr_t>(theirs->begin - base)} : std::nullopt;
}

}  // namespace

void Interpreter::learn_layout() {
  const void* const runtime = ::dlsym(RTLD_DEFAULT, "_PyRuntime");
  PyInterpreterState* const state = PyInterpreterState_Main();
  Dl_info where{};
  void* symbol = nullptr;
  if (runtime != nullptr && ::dladdr1(runtime, &where, &symbol, RTLD_DL_SYMENT) != 0 && symbol != nullptr) {
    first_interpreter_member = member_holding(runtime, state);
    probes::runtime_begin = reinterpret_cast<std::uintptr_t>(runtime);
    probes::runtime_end = probes::runtime_begin + static_cast<const ElfW(Sym)*>(symbol)->st_size;
  }
  newest_thread_offset = static_cast<const char*>(member_holding(state, PyInterpreterState_ThreadHead(state))) -
                         reinterpret_cast<const char*>(state);
}

std::optional<Interpreter> Interpreter::of(pid_t process) {
  // Reading the mappings takes a millisecond, so the answers for the latest workers are kept.
  static constinit std::array<std::pair<pid_t, std::intptr_t>, 256> shifts{};
  auto& [known_process, known_shift] = shifts[static_cast<std::size_t>(process) % shifts.size()];
  const bool is_own = process == probes::this_process;
  Interpreter python{is_own ? ::getpid() : process, is_own, !is_own && known_process == process ? known_shift : 0};
  errno = 0;
  if (python.find_state()) return python;
  if (is_own || errno == EPERM || errno == ESRCH) return std::nullopt;
  const auto shift = shift_in(process);
  if (!shift) return std::nullopt;
  known_process = process;
  python.shift_ = known_shift = *shift;
  return python.find_state() ? std::optional{python} : std::nullopt;
}

bool Interpreter::find_state() {
  if (peek<const void*>(address_of(static_cast<const void*>(&PyCode_Type.tp_name))) !=
      address_of(PyCode_Type.tp_name)) {
    return false;
  }
  state_ = peek<const PyInterpreterState*>(address_of(first_interpreter_member)).value_or(nullptr);
  return true;
}

bool Interpreter::copy(void* to, const void* from, std::size_t size) const {
  if (is_own_ && is_in_runtime(from, size)) {
    std::memcpy(to, from, size);
    return true;
  }
  const iovec local{.iov_base = to, .iov_len = size};
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is only read.
  const iovec remote{.iov_base = const_cast<void*>(from), .iov_len = size};
  return std::cmp_equal(::process_vm_readv(process_, &local, 1, &remote, 1, 0), size);
}

bool Interpreter::copy_each(void* to, std::span<const void* const> from, std::size_t size) const {
  const iovec local{.iov_base = to, .iov_len = size * from.size()};
  std::vector<iovec> remote;
  remote.reserve(from.size());
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): they are only read.
  for (const void* each : from) remote.push_back({.iov_base = const_cast<void*>(each), .iov_len = size});
  return std::cmp_equal(::process_vm_readv(process_, &local, 1, remote.data(), remote.size(), 0), local.iov_len);
}

const PyThreadState* Interpreter::newest_thread() const {
  if (state_ == nullptr) return nullptr;
  return peek<const PyThreadState*>(reinterpret_cast<const char*>(state_) + newest_thread_offset).value_or(nullptr);
}

}  // namespace stepwatch::python
