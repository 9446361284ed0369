#include "cli/journal.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <map>
#include <ranges>

#include "base/file.hpp"
#include "base/text.hpp"

namespace stepwatch::cli {
namespace {

namespace fs = std::filesystem;

constexpr char transient = 't';
constexpr char cached = 'c';

/// The kind of each. A folder comes just before what is in it.
std::map<fs::path, char> entries_of(const fs::path& journal) {
  const Mapping mapping = Mapping::of(File::open(journal, O_RDONLY));
  std::map<fs::path, char> entries;
  for (std::string_view rest = mapping.view(); rest.find('\0') != std::string_view::npos;) {
    if (const std::string_view entry = take_until(rest, '\0'); entry.size() > 1) entries[entry.substr(1)] = entry[0];
  }
  return entries;
}

}  // namespace

void remove_transient_files(const fs::path& journal) {
  const auto entries = entries_of(journal);
  std::error_code ignored;
  for (const auto& [path, kind] : entries | std::views::reverse) {
    if (kind == transient) fs::remove(path, ignored);
  }
}

std::vector<std::string> tidy_leftovers(const fs::path& journal) {
  const auto entries = entries_of(journal);
  for (const fs::path& path : entries | std::views::keys | std::views::reverse) ::rmdir(path.c_str());
  std::vector<std::string> left;
  std::error_code ignored;
  for (const auto& [path, kind] : entries) {
    const bool is_within_last = !left.empty() && path.native().starts_with(left.back() + "/");
    if (kind != cached && !is_within_last && fs::exists(path, ignored)) left.push_back(path);
  }
  return left;
}

}  // namespace stepwatch::cli
