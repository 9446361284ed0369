#include <fmt/format.h>

#include <iterator>

#include "base/text.hpp"
#include "measure/step_table.hpp"
#include "output/export/exports.hpp"

namespace stepwatch::output {
namespace {

/// The prefix keeps a spreadsheet from taking a name for a formula, and a scope from hiding a fixed column.
std::string scope_heading(std::string_view name) {
  std::string cell = "\"scope_ms:";
  for (const char character : valid_utf8(name)) {
    if (character == '"') cell += '"';
    cell += character == '\0' ? "\\x00" : std::string_view{&character, 1};  // Most readers stop at a NUL.
  }
  return cell + '"';
}

void append_cell(std::string& line, double value) { fmt::format_to(std::back_inserter(line), "{:.6f},", value); }
void append_cell(std::string& line, std::integral auto value) {
  fmt::format_to(std::back_inserter(line), "{:d},", value);
}
void append_cell(std::string& line, std::optional<std::int64_t> count) {
  count ? append_cell(line, *count) : line.push_back(',');
}

}  // namespace

void write_csv(const ExportSource& source, const Sink& sink) {
  std::string line;
  const auto end_line = [&] {
    line.back() = '\n';
    sink(line);
    line.clear();
  };
  analysis::for_each_column(
      {}, [&line](const char* name, const auto& /*value*/) { line.append(name).push_back(','); },
      [&] {
        for (const std::string& name : analysis::step_scope_names(source.job)) line.append(scope_heading(name)) += ',';
      });
  end_line();
  analysis::for_each_step_row(source.job, [&](const analysis::StepRow& row) {
    if (!source.steps.contains(row.step)) return;
    analysis::for_each_column(
        row, [&line](const char* /*name*/, const auto& value) { append_cell(line, value); },
        [&] {
          for (const double ms : row.scope_ms) append_cell(line, ms);
        });
    end_line();
  });
}

}  // namespace stepwatch::output
