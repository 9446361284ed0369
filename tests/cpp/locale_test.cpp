#include <gmock/gmock.h>

#include <cstdlib>
#include <locale>

#include "output/export/exports.hpp"
#include "output/reports.hpp"
#include "recording_fixture.hpp"
#include "stepwatch/stepwatch.hpp"

namespace stepwatch::test {
namespace {

class Locale : public RecordingFixture {
 protected:
  [[nodiscard]] std::string all_output() const {
    const analysis::Job loaded = runs::load({run()}, {}, {.scopes_per_step = true, .spans = analysis::StepRange{}});
    std::string text = output::text_report(analysis::analyse(loaded)) + output::json_report(analysis::analyse(loaded));
    for (const auto write : {output::write_csv, output::write_prometheus, output::write_chrome_trace}) {
      write({.job = loaded, .steps = {}, .run_name = "run"}, [&text](std::string_view piece) { text += piece; });
    }
    return text;
  }
};

TEST_F(Locale, ADecimalCommaInTheJobChangesNothing) {
  const std::string generate = "localedef -i de_DE -f ISO-8859-1 '" + scratch("de_DE").native() + "'";
  // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c): the command is ours.
  if (std::system(generate.c_str()) != 0 && std::getenv("CI") == nullptr) GTEST_SKIP() << "needs Debian's locales";
  set_variable("LOCPATH", scratch(""));
  Child job{[this] {
    std::locale::global(std::locale{"de_DE"});  // It calls setlocale too.
    if (std::to_string(1.5) != "1,500000") throw std::logic_error("the locale has no decimal comma");
    {
      const Recording recording{run()};
      set_flops(1234.5, "bf16", 0.25);
      for (int i = 0; i < 1200; ++i) {
        STEPWATCH_SCOPE("augment");
        step({.samples = 1000});
      }
    }
    write_file(scratch("output"), all_output());
  }};
  ASSERT_EQ(job.exit_code(), 0);
  EXPECT_TRUE(read_text(scratch("output")) == all_output());
  EXPECT_EQ(timeline().properties.flops.per_step, 1234.5);
}

}  // namespace
}  // namespace stepwatch::test
