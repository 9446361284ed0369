#include "log/frame.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <utility>

#include "base/text.hpp"
#include "log/torch_names.hpp"

namespace stepwatch::log {
namespace {

constexpr auto standard_folders = std::to_array<std::string_view>({"<frozen ", "/lib/python3", "/lib64/python3"});

/// The path from the package's folder on, if the file is installed.
std::optional<std::string_view> installed_path(std::string_view file) {
  constexpr std::string_view folder = "-packages/";
  const std::size_t found = file.rfind(folder);
  return found == std::string_view::npos ? std::nullopt : std::optional{file.substr(found + folder.size())};
}

std::optional<std::string_view> package_of(std::string_view file) {
  const auto path = installed_path(file);
  return path ? std::optional{path->substr(0, path->find('/'))} : std::nullopt;
}

Code::Owner owner_of(std::string_view file, std::optional<std::string_view> package) {
  using enum Code::Owner;
  if (package == "torch" || package == "stepwatch" || contains_any(file, torch_names::generated_files)) return torch;
  if (contains_any(file, torch_names::array_folders)) return torch;
  if (package) return std::ranges::count(torch_names::framework_packages, *package) > 0 ? framework : library;
  return contains_any(file, standard_folders) ? standard : own;
}

Code::Role role_in_torch(std::string_view file, std::string_view function) {
  using enum Code::Role;
  if (function == torch_names::engine_function) return engine;
  if (function == torch_names::anomaly_function) return anomaly;
  if (function == torch_names::compiled_call_function) return compiled;
  if (file.ends_with(torch_names::checkpoint_file)) return checkpoint;
  if (function == torch_names::forward_function || function == torch_names::module_call_function) return forward;
  return file.find(torch_names::loader_folder) != std::string_view::npos ? loader : none;
}

Code::Role role_of(std::string_view file, std::string_view function, std::optional<std::string_view> package) {
  using enum Code::Role;
  if (function == "<lambda>") return lambda;
  if (function.starts_with('<') && function != "<module>") return comprehension;
  if (std::ranges::count(torch_names::passing_functions, function) > 0) return passing;
  if (package == "torch") return role_in_torch(file, function);
  if (package && file.ends_with(torch_names::trainer_file)) return trainer;
  const bool is_wrapper = package && std::ranges::count(torch_names::wrapper_packages, *package) > 0;
  return function == torch_names::forward_function && !is_wrapper ? forward : none;
}

}  // namespace

std::string_view short_where(std::string_view where) { return installed_path(where).value_or(shortest_where(where)); }

Code code_of(std::string_view file, std::string_view function) {
  const auto package = package_of(file);
  const std::hash<std::string_view> hash;
  return {.owner = owner_of(file, package),
          .role = role_of(file, function, package),
          .file = hash(file),
          .package = package ? hash(*package) : 0};
}

bool Blame::takes_over(const Code& code, std::int64_t line) {
  using enum Code::Role;
  is_in_loader_ = is_in_loader_ || code.role == loader;
  if (code.owner == Code::Owner::torch || code.owner == Code::Owner::standard) return false;
  // These have no name of their own, so the function around them is the better answer.
  const bool is_anonymous = code.role == comprehension || (code.role == lambda && line == line_);
  if (is_anonymous && holder_ != Holder::nobody && code.file == file_) return false;
  if (code.role == passing && code.owner != Code::Owner::own) return false;

  if (code.owner == Code::Owner::own) {
    model_package_ = outer_model_package_ = 0;
  } else if (code.role == forward && !is_in_loader_ && code.package != model_package_) {  // A transform is no model.
    outer_model_package_ = std::exchange(model_package_, code.package);
  }
  if (code.package == model_package_ || code.package == outer_model_package_) {
    holder_ = Holder::job;
    return true;
  }
  const bool enters_trainer = code.role == trainer && !std::exchange(is_in_trainer_, true);
  if (holder_ == Holder::job && !enters_trainer) return false;
  holder_ = code.owner == Code::Owner::library && code.role != trainer ? Holder::job : Holder::framework;
  return true;
}

bool Blame::enter(const Code& code, std::int64_t line) {
  if (!takes_over(code, line)) return false;
  file_ = code.file;
  line_ = line;
  return true;
}

}  // namespace stepwatch::log
