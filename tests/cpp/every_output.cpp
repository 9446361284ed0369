#include "every_output.hpp"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "output/comparison/comparison.hpp"
#include "output/export/exports.hpp"
#include "output/reports.hpp"
#include "output/top/top.hpp"
#include "runs/follower.hpp"
#include "runs/load.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

constexpr std::array exporters{output::write_csv, output::write_prometheus, output::write_chrome_trace,
                               output::write_tensorboard};

std::string exported(decltype(exporters)::value_type write, const analysis::Job& job) {
  std::string text;
  write({.job = job, .steps = {}, .run_name = "run"}, [&text](std::string_view piece) { text += piece; });
  return text;
}

void expect_only_numbers(const std::string& text) {
  const auto is_letter = [&text](std::size_t at) { return at < text.size() && std::isalpha(text[at] & 0x7F) != 0; };
  for (const char* word : {"nan", "inf"}) {
    for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
      // A unit may follow, as in "infx".
      if (!is_letter(at - 1) && (!is_letter(at + 3) || text[at + 3] == 'x')) {
        ADD_FAILURE() << text.substr(at - std::min<std::size_t>(at, 150), 250);
        return;
      }
    }
  }
}

void expect_valid(const std::string& text, bool is_json) {
  EXPECT_EQ(text, valid_utf8(text));
  EXPECT_TRUE(!is_json || nlohmann::json::accept(text));
  expect_only_numbers(text);
}

/// JSON has null for a NaN, so a null needs a reason.
void expect_nulls_explained(const nlohmann::json& report) {
  for (const char* key : {"wall_s", "goodput", "step_ms", "throughput", "phases"}) {
    const nlohmann::json flat = nlohmann::json{{key, report.at(key)}}.flatten();
    for (const auto& [pointer, value] : flat.items()) {
      std::string path = pointer.substr(1);
      std::ranges::replace(path, '/', '.');
      EXPECT_TRUE(!value.is_null() || report["unknown"].contains(path) || path == "phases") << path;
    }
  }
}

void expect_every_format_valid(const analysis::Job& job, const analysis::Report& report) {
  expect_valid(output::text_report(report), false);
  const std::string json = output::json_report(report);
  expect_valid(json, true);
  expect_nulls_explained(nlohmann::json::parse(json));
  const std::string page = output::html_report(job, report);
  const std::size_t data = page.find('>', page.find("<script id=\"run\"")) + 1;
  const std::size_t body = page.find("</style>");
  expect_valid(page.substr(body, data - body), false);
  expect_valid(page.substr(data, page.find("</script>", data) - data), true);
  for (const auto write : exporters) {
    const std::string text = exported(write, job);
    if (write != output::write_tensorboard) expect_valid(text, write == output::write_chrome_trace);
  }
  if (!report.lines.empty() && report.lines.front().ms > 0) {
    output::write_speedscope({.job = job, .steps = {}, .run_name = "run"},
                             [](std::string_view text) { expect_valid(std::string{text}, true); });
  }
  try {
    const analysis::ComparedRun run = analysis::to_compare("run", job);
    const analysis::Comparison comparison = analysis::compare({run}, {run});
    expect_valid(output::text_comparison(comparison) + output::markdown_comparison(comparison), false);
    expect_valid(output::json_comparison(comparison), true);
  } catch (const Error& error) {
    EXPECT_FALSE(report.figures.measured && report.figures.measured->step_ms.mean > 0) << error.what();
  }
}

}  // namespace

analysis::Job load_logs(const std::filesystem::path& run, const std::vector<std::string>& logs) {
  std::filesystem::remove_all(run);
  for (std::size_t i = 0; i < logs.size(); ++i) {
    const std::filesystem::path path = run / (std::to_string(i) + ".swlog");
    write_file(path, logs[i]);
    last_write_time(path, std::filesystem::file_time_type::clock::now() - std::chrono::hours{1});
  }
  return runs::load({run}, {}, {.scopes_per_step = true, .spans = analysis::StepRange{}});
}

std::vector<std::string> every_output_of(const analysis::Job& job) {
  const analysis::Report report = analysis::analyse(job);
  std::vector outputs{output::json_report(report), output::html_report(job, report)};
  for (const auto write : exporters) outputs.push_back(exported(write, job));
  if (report.figures.measured && report.figures.measured->step_ms.mean > 0) {
    const analysis::ComparedRun run = analysis::to_compare("run", job, report);
    outputs.push_back(output::json_comparison(analysis::compare({run}, {run})));
  }
  return outputs;
}

analysis::Report expect_every_output_valid(const std::filesystem::path& run, const std::vector<std::string>& logs) {
  const analysis::Job job = load_logs(run, logs);
  analysis::Report report = analysis::analyse(job);
  expect_every_format_valid(job, report);
  runs::Follower follower{run, {}};
  while (!follower.update(std::chrono::system_clock::now(), std::chrono::seconds{1})) continue;
  expect_valid(output::top_line(follower.view()), false);
  for (const std::string& line : output::top_screen(follower.view(), {}, {}, {})) expect_valid(line, false);
  return report;
}

}  // namespace stepwatch::test
