#include "cli/python_boot.hpp"

#include <sys/auxv.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/text.hpp"
#include "record/environment.hpp"
#include "record/failure.hpp"

namespace stepwatch::cli {
namespace {

namespace fs = std::filesystem;

constexpr int max_links = 40;  // As in the kernel.

fs::path boot_folder_beside(const fs::path& program) {
  std::error_code error;
  return (fs::canonical(fs::absolute(program, error).parent_path(), error) / STEPWATCH_BOOT_DIR).lexically_normal();
}

bool is_boot_folder(const fs::path& folder) {
  std::error_code error;
  return fs::exists(folder / "sitecustomize.py", error);
}

/// Links may lead to the installed program, as pipx's do, and it may itself be one, as into uv's cache. Of those that
/// have a boot folder beside them, the last is in the installation: a prefix with only a link may have a stale one.
fs::path find_boot_folder() {
  std::error_code error;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel passes the path that it executed.
  fs::path program = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  fs::path found = boot_folder_beside(program);
  for (int i = 0; i < max_links && fs::is_symlink(program, error); ++i) {
    program = program.parent_path() / fs::read_symlink(program, error);
    if (const fs::path folder = boot_folder_beside(program); is_boot_folder(folder)) found = folder;
  }
  return found;
}

}  // namespace

void hook_python() {
  const fs::path boot = find_boot_folder();
  if (!is_boot_folder(boot)) {
    record::warn_once(in_quotes(boot.native()) + " is missing, so Python won't be hooked; reinstall stepwatch");
    return;
  }
  const std::string others = record::environment("PYTHONPATH");
  ::setenv("PYTHONPATH", (others.empty() ? boot.native() : boot.native() + ":" + others).c_str(), 1);
}

void ask_for_changes(const trials::Changes& changes) {
  constexpr const char* variable = "_STEPWATCH_APPLY";
  changes.empty() ? ::unsetenv(variable) : ::setenv(variable, trials::changes_text(changes).c_str(), 1);
}

void ask_for_trial(const std::string& plan) { ::setenv("_STEPWATCH_TRIAL", plan.c_str(), 1); }

}  // namespace stepwatch::cli
