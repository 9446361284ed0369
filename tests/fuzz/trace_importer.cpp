// An input is the JSON of a trace, gzipped or not. It may be refused, but the log that is made of it may not.
#include <array>

#include "../cpp/support.hpp"
#include "import/cycle.hpp"
#include "import/trace_file.hpp"
#include "reading.hpp"
#include "stepwatch/error.hpp"

namespace stepwatch::test {

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // Small enough for an input to reach.
  constexpr importer::Limits limits{.depth = 12, .value_bytes = 1000, .spans = 60, .threads = 8};
  static const TemporaryDirectory folder;
  write_file(folder / "trace", as_text(data, size));
  std::string log;
  try {
    log = importer::log_of(std::array{importer::cycle_of(importer::read_trace(folder / "trace", limits))}, 0, 1);
  } catch (const Error&) {
    return 0;
  }
  read_as_run({log});
  return 0;
}

}  // namespace stepwatch::test
