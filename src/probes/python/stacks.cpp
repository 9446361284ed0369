#include "probes/python/stacks.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/text.hpp"
#include "log/torch_names.hpp"

namespace stepwatch::probes {
namespace {

struct Prompt {
  std::string_view file;
  std::string_view function;
};

/// The functions in which debuggers wait.
constexpr auto debugger_prompts = std::to_array<Prompt>({
    {.file = "/pdb.py", .function = "interaction"},  // And so ipdb and others that derive from it.
    {.file = "/pdbpp.py", .function = "interaction"},
    {.file = "/pudb/debugger.py", .function = "interaction"},
    {.file = "/pydevd.py", .function = "do_wait_suspend"},  // debugpy and PyCharm.
    {.file = "/pydevd.py", .function = "_wait_for_attach"},
    {.file = torch_names::distributed_file, .function = torch_names::distributed_breakpoint_function},
});

/// The package's folder, if the file is installed.
std::optional<std::string_view> package_of(std::string_view file) {
  constexpr std::string_view folder = "-packages/";
  const std::size_t found = file.rfind(folder);
  if (found == std::string_view::npos) return std::nullopt;
  file.remove_prefix(found + folder.size());
  return file.substr(0, file.find('/'));
}

bool is_own_frame(const Frame& frame) {
  const bool is_standard = frame.file.starts_with("<frozen ") || frame.file.find("/lib/python3") != std::string::npos ||
                           frame.file.find("/lib64/python3") != std::string::npos;
  return !is_standard && !package_of(frame.file);
}

bool is_library_frame(const Frame& frame) {
  const auto package = package_of(frame.file);
  return package && std::ranges::count(torch_names::framework_packages, *package) == 0;
}

bool is_training_frame(const Frame& frame) {
  return frame.function == torch_names::zero_grad_function || contains_any(frame.file, torch_names::training_files);
}

/// The innermost frame of the job's own or, failing that, the first of a library. A comprehension or a lambda has no
/// name of its own, so the function around it is the better answer.
const Frame* frame_to_blame(std::span<const Frame> frames) {
  const Frame* found = nullptr;
  for (const Frame& frame : frames) {
    if (is_own_frame(frame) && (found == nullptr || !frame.function.starts_with('<') || frame.file != found->file)) {
      found = &frame;
    }
  }
  const auto library = std::ranges::find_if(frames, is_library_frame);
  return found != nullptr || library == frames.end() ? found : &*library;
}

}  // namespace

log::Site site_of(std::span<const Frame> frames, std::span<const Frame> in_loop) {
  const auto shared = static_cast<std::size_t>(std::ranges::mismatch(frames, in_loop).in1 - frames.begin());
  const Frame* blamed = frame_to_blame(frames.subspan(shared));
  const std::size_t first = blamed != nullptr ? static_cast<std::size_t>(blamed - frames.data()) : shared;
  const std::span<const Frame> inner = frames.subspan(first);
  // A model whose forward() is called directly is seen by no hook.
  const bool is_training = std::ranges::any_of(inner, is_training_frame) ||
                           std::ranges::find(frames, torch_names::forward_function, &Frame::function) != frames.end();
  if (blamed == nullptr) {
    log::Site site;
    site.work = is_training ? log::Site::Work::training : log::Site::Work::framework;
    return site;
  }
  const auto callee =
      std::ranges::find_if(inner.subspan(1), [](const Frame& frame) { return !frame.function.starts_with('<'); });
  return {.work = is_training ? log::Site::Work::training : log::Site::Work::own,
          .line = blamed->line,
          .function = blamed->function,
          .callee = callee == inner.end() ? "" : callee->function,
          .file = blamed->file};
}

bool is_at_debugger_prompt(const Stack& stack) {
  return std::ranges::any_of(stack.frames, [](const Frame& frame) {
    return std::ranges::any_of(debugger_prompts, [&frame](const Prompt& prompt) {
      return frame.function == prompt.function && frame.file.ends_with(prompt.file);
    });
  });
}

log::ThreadStack logged_stack(std::span<const Frame> frames, bool is_training_thread) {
  constexpr std::size_t max_frames = 100;
  const auto text_of = [](const Frame& frame) {
    return frame.file + ":" + std::to_string(frame.line) + " in " + frame.function;
  };
  const Frame* blamed = frame_to_blame(frames);
  log::ThreadStack stack{
      .is_training_thread = is_training_thread, .where = blamed != nullptr ? text_of(*blamed) : "", .frames = {}};
  for (const Frame& frame : frames.last(std::min(frames.size(), max_frames))) stack.frames.push_back(text_of(frame));
  return stack;
}

}  // namespace stepwatch::probes
