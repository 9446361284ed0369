#include "cli/output.hpp"

#include <cstdio>
#include <memory>

#include "base/file.hpp"
#include "base/text.hpp"
#include "log/directory.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::cli {
namespace {

namespace fs = std::filesystem;
using Producer = std::function<void(const output::Sink&)>;

void check(bool succeeded) {
  if (!succeeded) throw std::system_error(last_error());
}

void write_stream(std::FILE* stream, const Producer& produce) {
  produce([stream](std::string_view text) { check(std::fwrite(text.data(), 1, text.size(), stream) == text.size()); });
  check(std::fflush(stream) == 0);
}

void write_file(const fs::path& path, const Producer& produce) {
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream{std::fopen(path.c_str(), "we"), std::fclose};
  check(stream != nullptr);
  write_stream(stream.get(), produce);
  check(std::fclose(stream.release()) == 0);
}

void replace_file(const fs::path& path, const Producer& produce) {
  const fs::path draft = draft_path(path);
  try {
    write_file(draft, produce);
    fs::rename(draft, path);
  } catch (...) {
    std::remove(draft.c_str());
    throw;
  }
}

}  // namespace

void write_output(const fs::path& path, const Producer& produce) try {
  if (is_stdout(path)) {
    write_stream(stdout, produce);
    return;
  }
  std::error_code ignored;
  const fs::path target = fs::weakly_canonical(path, ignored);
  if (log::is_run_file(target)) {
    throw Error("will not write " + in_quotes(path.native()) +
                ": runs keep their data under such names; choose another");
  }
  // A pipe or a device is written through, and so is /dev/stdout, even if it leads to a file.
  const bool is_special = fs::exists(path) && (!fs::is_regular_file(path) || path.native().starts_with("/dev/std"));
  is_special ? write_file(path, produce) : replace_file(target.empty() ? path : target, produce);
} catch (const std::system_error& error) {
  throw Error("cannot write " + (is_stdout(path) ? "the output" : in_quotes(path.native())) + ": " +
              error.code().message());
}

}  // namespace stepwatch::cli
