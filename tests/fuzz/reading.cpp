#include "reading.hpp"

#include <gtest/gtest.h>

#include <cstdlib>

#include "../cpp/every_output.hpp"
#include "../cpp/support.hpp"
#include "base/spill_buffer.hpp"

namespace stepwatch::test {

void read_as_run(const std::vector<std::string>& logs) {
  static const TemporaryDirectory scratch;
  ::setenv("STEPWATCH_SHM_DIR", scratch.path().c_str(), 1);  // Reading a run salvages the dead rings that it finds.
  GTEST_FLAG_SET(throw_on_failure, true);
  set_heap_budget(logs.back().size() % 15 == 0 ? 0 : default_heap_budget);
  // Writing every output takes many times longer than reading does.
  if (logs.back().size() % 8 == 0) {
    expect_every_output_valid(scratch / "run", logs);
  } else {
    analysis::analyse(load_logs(scratch / "run", logs));
  }
}

}  // namespace stepwatch::test
