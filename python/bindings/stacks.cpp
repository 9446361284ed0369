// Reads Python's stacks without the GIL.
//
// Taking the GIL would slow the job, would find it only where it lets go, and would never return if it hangs. So the
// interpreter's structures are read as they change. Reads are system calls, which fail rather than crash on
// memory that has been freed, and a stack in which anything looks wrong is left out.
#include "probes/python/stacks.hpp"

#include <Python.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/file.hpp"
#include "bindings.hpp"
#include "frame_layout.hpp"
#include "interpreter.hpp"
#include "record/record.hpp"

namespace stepwatch::python {
namespace {

constexpr std::size_t max_threads = 1024;
constexpr std::size_t max_frames = 1024;  // One system call takes no more addresses.
constexpr std::size_t usual_frames = 64;
constexpr int max_tries = 16;
constexpr std::size_t longest_text = 1024;
constexpr Py_ssize_t longest_line_table = 1 << 20;
constexpr std::size_t max_known_places = 4096;

/// Other code may take the address of code that was freed, but hardly with the same parts.
using Place = std::tuple<const void*, const void*, const void*, const void*, int, int>;
/// Never destroyed: the reading thread outlives static objects, and a fork may catch it changing.
std::map<Place, log::Frame>* known_places = nullptr;

void append_utf8(std::string& text, std::uint32_t point) {
  const bool is_raw_byte = point >= 0xDC80 && point <= 0xDCFF;  // As Python holds a file name that isn't UTF-8.
  if (point < 0x80 || is_raw_byte) {
    text += static_cast<char>(point);
    return;
  }
  unsigned following = 1U + (point >= 0x800 ? 1U : 0U) + (point >= 0x10000 ? 1U : 0U);
  text += static_cast<char>((0xFF80U >> following) | (point >> (6 * following)));
  while (following-- > 0) text += static_cast<char>(0x80U | ((point >> (6 * following)) & 0x3FU));
}

std::optional<std::string> peek_text(const Interpreter& python, const PyObject* object) {
  const auto head = python.peek<PyASCIIObject>(object);
  if (!head || head->ob_base.ob_type != python.address_of(&PyUnicode_Type) || head->state.compact == 0)
    return std::nullopt;
  const std::size_t width = head->state.kind;
  const std::size_t offset = head->state.ascii != 0 ? sizeof(PyASCIIObject) : sizeof(PyCompactUnicodeObject);
  std::string units(width * std::min(static_cast<std::size_t>(head->length), longest_text), 0);
  if (width > 4 || !python.copy(units.data(), reinterpret_cast<const char*>(object) + offset, units.size())) {
    return std::nullopt;
  }
  std::string text;
  for (std::size_t i = 0; i < units.size(); i += width) {
    std::uint32_t point = 0;
    std::memcpy(&point, &units[i], width);
    append_utf8(text, point);
  }
  return text;
}

/// Python decodes the table itself, from copies that can't be freed meanwhile.
std::optional<int> peek_line(const Interpreter& python, PyCodeObject code, int byte_offset) {
  const auto head = python.peek<PyVarObject>(code.co_linetable);
  if (!head || head->ob_base.ob_type != python.address_of(&PyBytes_Type) || head->ob_size < 0 ||
      head->ob_size > longest_line_table) {
    return std::nullopt;
  }
  constexpr std::size_t spare_words = 8;  // Zeros, which end an entry that is torn.
  const std::size_t size = offsetof(PyBytesObject, ob_sval) + static_cast<std::size_t>(head->ob_size);
  std::vector<std::uint64_t> table((size / sizeof(std::uint64_t)) + spare_words);
  if (!python.copy(table.data(), code.co_linetable, size)) return std::nullopt;
  std::memcpy(table.data(), &*head, sizeof *head);
  reinterpret_cast<PyObject*>(table.data())->ob_type = &PyBytes_Type;
  code.co_linetable = reinterpret_cast<PyObject*>(table.data());
  layout::forget_cached_lines(code);
  const int line = PyCode_Addr2Line(&code, byte_offset);
  return line > 0 ? line : code.co_firstlineno;
}

/// `code` is a copy of the frame's.
const log::Frame* describe_frame(const Interpreter& python, const layout::Frame& frame, const PyCodeObject* code) {
  const PyCodeObject* const address = layout::code_of(frame);
  if (reinterpret_cast<const PyObject*>(code)->ob_type != python.address_of(&PyCode_Type)) return nullptr;
  const int offset = layout::byte_offset(frame);

  if (known_places == nullptr) known_places = new std::map<Place, log::Frame>;
  auto& known = *known_places;
  const Place place{address, code->co_filename, code->co_name, code->co_linetable, code->co_firstlineno, offset};
  if (const auto found = known.find(place); found != known.end()) return &found->second;
  auto file = peek_text(python, code->co_filename);
  auto function = peek_text(python, code->co_name);
  const auto line = peek_line(python, *code, offset);
  if (!file || !function || !line) return nullptr;
  if (known.size() == max_known_places) known.clear();
  return &(known[place] = {.file = std::move(*file), .line = *line, .function = std::move(*function)});
}

/// From Python 3.11 on, a frame's caller mostly lies just below it, so one read gets many.
class FrameReader {
 public:
  explicit FrameReader(const Interpreter& python) : python_(&python) {}

  std::optional<layout::Frame> read(const void* address) {
    const auto begin = reinterpret_cast<std::uintptr_t>(address);
    if (begin < begin_ || begin > last_) {
      const std::size_t below = begin % page_bytes;
      if (!python_->copy(bytes_.data(), static_cast<const char*>(address) - below, below + sizeof(layout::Frame))) {
        return std::nullopt;
      }
      begin_ = begin - below;
      last_ = begin;
    }
    layout::Frame frame{};
    std::memcpy(&frame, &bytes_[begin - begin_], sizeof frame);
    return frame;
  }

 private:
  static constexpr std::size_t page_bytes = 4096;  // The smallest.

  const Interpreter* python_;
  std::uintptr_t begin_ = 0;
  std::uintptr_t last_ = 0;  ///< The highest address of a frame that was read whole.
  std::array<char, page_bytes + sizeof(layout::Frame)> bytes_{};
};

/// Nothing if the stack was changing.
std::optional<std::vector<log::Frame>> peek_frames_once(const Interpreter& python, const PyThreadState& thread) {
  std::vector<layout::Frame> copies;  // All at once, since they soon change.
  std::vector<const void*> code_addresses;
  copies.reserve(usual_frames);
  code_addresses.reserve(usual_frames);
  FrameReader reader{python};
  const void* address = layout::innermost_frame(thread, python);
  for (std::size_t depth = 0; address != nullptr && depth < max_frames; ++depth) {
    const auto frame = reader.read(address);
    if (!frame) return std::nullopt;
    address = layout::caller_of(*frame);
    if (layout::is_internal(*frame)) continue;
    copies.push_back(*frame);
    code_addresses.push_back(layout::code_of(*frame));
  }
  std::vector<log::Frame> frames;
  if (copies.empty()) return frames;
  const auto codes = python.peek_each<PyCodeObject>(code_addresses);
  // A generator that has yielded meanwhile has lost its caller.
  if (!codes || (codes->back().co_flags & CO_GENERATOR) != 0) return std::nullopt;
  frames.reserve(copies.size());
  for (std::size_t i = copies.size(); i-- > 0;) {
    const log::Frame* described = describe_frame(python, copies[i], &(*codes)[i]);
    if (described == nullptr) return std::nullopt;
    if (described->line > 0) frames.push_back(*described);  // The interpreter's own shims have no lines.
  }
  return frames;
}

/// Giving up at once would miss just the code that makes many short calls. Empty if the thread runs no Python.
std::vector<log::Frame> peek_frames(const Interpreter& python, const PyThreadState* address) {
  for (int tries = 0; tries < max_tries; ++tries) {
    const auto thread = python.peek<PyThreadState>(address);
    if (auto frames = thread ? peek_frames_once(python, *thread) : std::nullopt) return std::move(*frames);
  }
  return {};
}

void note_refusal(pid_t process) {
  const std::error_code error = last_error();
  const bool is_own = process == probes::this_process;
  if (!is_own && error != std::errc::operation_not_permitted) return;  // It has ended, or not yet begun.
  record::set_property(is_own ? log::key::stacks_failure : log::key::workers_failure,
                       layout::is_known ? "this system refuses process_vm_readv (" + error.message() + ")"
                                        : "this version of stepwatch cannot read those of Python " PY_VERSION);
}

std::vector<probes::Stack> peek_stacks(pid_t process, std::optional<pthread_t> only) {
  const auto python = layout::is_known ? Interpreter::of(process) : std::nullopt;
  if (!python) {
    note_refusal(process);
    return {};
  }
  std::vector<probes::Stack> stacks;
  const PyThreadState* address = python->newest_thread();
  for (std::size_t i = 0; i < max_threads; ++i) {
    const auto thread = python->peek<PyThreadState>(address);
    if (!thread || thread->interp != python->state()) break;
    const PyThreadState* const own_address = std::exchange(address, thread->next);
    if (only && *only != thread->thread_id) continue;
    if (auto frames = peek_frames(*python, own_address); !frames.empty()) {
      stacks.push_back({.thread = thread->thread_id, .frames = std::move(frames), .id = layout::id_of(*thread)});
      if (only) break;
    }
  }
  return stacks;
}

}  // namespace

void bind_stacks() {
  Interpreter::learn_layout();
  ::pthread_atfork(nullptr, nullptr, [] { known_places = nullptr; });
  probes::stack_reader = peek_stacks;
}

}  // namespace stepwatch::python
