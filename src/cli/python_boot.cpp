#include "cli/python_boot.hpp"

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/text.hpp"
#include "record/environment.hpp"
#include "record/failure.hpp"

namespace stepwatch::cli {

void hook_python() {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path boot =
      (fs::read_symlink("/proc/self/exe", error).parent_path() / STEPWATCH_BOOT_DIR).lexically_normal();
  if (!fs::exists(boot / "sitecustomize.py", error)) {
    record::warn_once(in_quotes(boot.native()) + " is missing, so Python won't be hooked; reinstall stepwatch");
    return;
  }
  const std::string others = record::environment("PYTHONPATH");
  ::setenv("PYTHONPATH", (others.empty() ? boot.native() : boot.native() + ":" + others).c_str(), 1);
}

}  // namespace stepwatch::cli
