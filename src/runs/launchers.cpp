#include "runs/launchers.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/file.hpp"
#include "log/decoder.hpp"
#include "log/directory.hpp"
#include "runs/log_file.hpp"

namespace stepwatch::runs {
namespace {

bool is_launcher_running(const std::filesystem::path& file) {
  const std::string bytes = read_text(file);
  log::Contents contents;
  log::index_file(bytes, contents);
  return !log::ending_of(contents.properties) && recover(file, contents.properties).status == log::Status::running;
}

}  // namespace

bool claim_report(const std::filesystem::path& launcher_log) {
  const std::filesystem::path run = launcher_log.parent_path();
  std::vector<std::filesystem::path> others = log::list_logs(run);
  std::erase_if(others, [&](const std::filesystem::path& file) {
    return file == launcher_log || !file.filename().native().starts_with(log::launcher_log_prefix);
  });
  if (others.empty()) return true;
  // First, or two hosts could each find the other still running.
  ::fdatasync(File::open(launcher_log, O_WRONLY).descriptor());
  if (std::ranges::any_of(others, is_launcher_running)) return false;
  // A later launch of the same run has more launchers before it.
  const std::string marker = ".report-" + std::to_string(others.size() + 1);
  return File::open(run / marker, O_WRONLY | O_CREAT | O_EXCL) || errno != EEXIST;
}

}  // namespace stepwatch::runs
