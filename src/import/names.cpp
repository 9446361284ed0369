#include "import/names.hpp"

#include <algorithm>
#include <span>
#include <string>

#include "base/text.hpp"
#include "log/phases.hpp"
#include "log/properties.hpp"
#include "log/torch_names.hpp"

namespace stepwatch::importer {
namespace {

using log::Phase;
using Words = std::span<const std::string_view>;
namespace known = torch_names::trace;

constexpr std::string_view digits = "0123456789";

bool is_one_of(std::string_view text, Words words) { return std::ranges::find(words, text) != words.end(); }

bool has_part(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool starts_with_any(std::string_view text, Words words) {
  return std::ranges::any_of(words, [text](std::string_view word) { return text.starts_with(word); });
}

Meaning as_phase(Phase phase) { return {.role = Role::phase, .number = static_cast<std::int64_t>(index_of(phase))}; }

/// PyTorch's own examples write "## forward ##".
std::optional<Phase> phase_annotated(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of("# "), name.size()));
  return log::phase_named(lowercase(name.substr(0, name.find_last_not_of("# ") + 1)));
}

/// Old versions put annotations and operations in one category, so only names tell them apart.
std::optional<Meaning> annotation_meaning(std::string_view name) {
  if (name.starts_with(known::step_prefix)) {
    const std::int64_t number = parse_integer(name.substr(known::step_prefix.size())).value_or(no_number);
    if (number >= 0) return Meaning{.role = Role::step, .number = number};
  }
  if (name.starts_with(known::loader_prefix)) return as_phase(Phase::data);
  if (name.starts_with(known::update_prefix)) return as_phase(Phase::optimizer);
  if (name.starts_with(known::zero_grad_prefix)) return Meaning{.role = Role::zero_grad};
  if (name.ends_with(known::forward_suffix)) return as_phase(Phase::forward);
  if (name.ends_with(known::compile_suffix)) return as_phase(Phase::compile);
  if (starts_with_any(name, known::host_collective_prefixes)) return Meaning{.role = Role::host_collective};
  if (const auto phase = phase_annotated(name)) return as_phase(*phase);
  return std::nullopt;
}

std::optional<Meaning> operation_meaning(std::string_view name, bool has_sequence) {
  if (name.starts_with(known::backward_task_prefix)) return Meaning{.role = Role::backward_task};
  const bool is_node = name.substr(0, name.find_last_not_of(digits) + 1).ends_with(known::backward_node_suffix);
  if (is_node || starts_with_any(name, known::backward_node_prefixes)) {
    return Meaning{.role = Role::backward_node};
  }
  if (is_one_of(name, known::hand_over_operations)) return Meaning{.role = Role::hand_over};
  if (starts_with_any(name, known::collective_operation_prefixes)) return std::nullopt;
  if (has_sequence || has_part(name, "::")) return Meaning{.role = Role::operation};
  return std::nullopt;
}

}  // namespace

std::optional<Meaning> meaning_of(std::string_view category, std::string_view name, bool has_sequence) {
  if (is_one_of(category, known::operation_categories)) {
    if (name.starts_with(known::operation_prefix)) return Meaning{.role = Role::operation};
    const auto annotation = annotation_meaning(name);
    return annotation ? annotation : operation_meaning(name, has_sequence);
  }
  if (category == known::annotation_category) {
    if (name.starts_with(known::collective_annotation_prefix)) return std::nullopt;  // It only launches a kernel.
    return annotation_meaning(name).value_or(Meaning{.role = Role::scope});
  }
  if (is_one_of(category, known::kernel_categories)) {
    return Meaning{.role = starts_with_any(name, known::collective_kernel_prefixes) ? Role::collective : Role::kernel};
  }
  if (is_one_of(category, known::launch_categories)) return Meaning{.role = Role::launch};
  if (category != known::python_category || name.starts_with(known::builtin_prefix)) return std::nullopt;
  return name == known::gc_name ? as_phase(Phase::gc) : Meaning{.role = Role::python_call};
}

bool is_copy_call(std::string_view name) { return has_part(name, "Memcpy"); }

/// PyTorch's blocking copy on ROCm is `hipMemcpyWithStream`.
bool always_blocks(std::string_view name) {
  return has_part(name, "Synchronize") || (is_copy_call(name) && !has_part(name, "Async"));
}

/// `Memcpy DtoH (Device -> Pageable)`.
bool is_copy(std::string_view name) { return name.starts_with("Memcpy"); }

log::GpuWait::Copy copy_direction(std::string_view name) {
  using enum log::GpuWait::Copy;
  if (has_part(name, "DtoH")) return to_host;
  return has_part(name, "HtoD") ? to_device : none;
}

/// `file(line): function`. The file lacks the folder that it was imported from, so only its name says whose it is.
std::optional<PythonFunction> function_in(std::string_view name) {
  const std::size_t close = name.rfind("): ");
  const std::size_t open = name.rfind('(', close);
  if (close == std::string_view::npos || open == std::string_view::npos) return std::nullopt;
  log::Frame frame{.file = std::string{name.substr(0, open)},
                   .line = parse_integer(name.substr(open + 1, close - open - 1)).value_or(0),
                   .function = std::string{name.substr(close + 3)}};
  const std::string_view top = name.substr(0, std::min(name.find('/'), open));
  std::string folder;
  if (top == "torch" || is_one_of(top, torch_names::framework_packages)) folder = "/site-packages/";
  if (is_one_of(top, known::standard_modules)) folder = "/lib/python3/";
  const log::Code code = log::code_of(folder + frame.file, frame.function);
  return PythonFunction{.frame = std::move(frame), .code = code};
}

/// `nn.Module: Linear_3`.
std::optional<std::string_view> module_class_in(std::string_view name) {
  if (!name.starts_with(known::module_prefix)) return std::nullopt;
  name.remove_prefix(known::module_prefix.size());
  return name.substr(0, name.rfind('_'));
}

std::optional<std::int64_t> rank_in_name(std::string_view file_name) {
  const std::string name = lowercase(file_name);
  for (const std::string_view word : {"rank", "rank-", "rank_", "rank=", "worker"}) {
    for (std::size_t at = name.find(word); at != std::string::npos; at = name.find(word, at + 1)) {
      const std::string_view rest = std::string_view{name}.substr(at + word.size());
      const bool begins_word = at == 0 || name[at - 1] < 'a' || name[at - 1] > 'z';
      const auto rank = parse_integer(rest.substr(0, rest.find_first_not_of(digits)));
      if (begins_word && rank) return rank;
    }
  }
  return std::nullopt;
}

}  // namespace stepwatch::importer
