#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <concepts>
#include <limits>
#include <utility>

#include "base/sweeper.hpp"
#include "bindings.hpp"
#include "diagnose/report.hpp"
#include "gil.hpp"
#include "measure/step_table.hpp"
#include "output/reports.hpp"
#include "runs/load.hpp"

namespace stepwatch::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

struct LoadedRun {
  analysis::Job job;
  analysis::Report report;
};

LoadedRun load(std::vector<std::filesystem::path> directories, std::optional<std::size_t> warmup,
               std::optional<std::size_t> data_parallel, std::optional<double> flops_per_step,
               const std::optional<std::string>& dtype, std::optional<double> peak_tflops) {
  const Sweeper sweeper;
  analysis::Job job =
      runs::load(std::move(directories), {.warmup = warmup,
                                          .data_parallel = data_parallel,
                                          .flops = log::checked_flops(flops_per_step, dtype, peak_tflops)});
  analysis::Report report = analysis::analyse(job);
  return {.job = std::move(job), .report = std::move(report)};
}

nb::dict step_columns(const LoadedRun& run) {
  nb::dict columns;
  std::vector<nb::list> lists;
  analysis::for_each_column({}, [&](const char* name, const auto& /*value*/) { columns[name] = lists.emplace_back(); });
  analysis::for_each_step_row(run.job, [&lists](const analysis::StepRow& row) {
    analysis::for_each_column(
        row, [list = lists.begin()](const char* /*name*/, const auto& value) mutable { (list++)->append(value); });
  });
  return columns;
}

// Each column's element in an array. Integers are signed, so that their differences don't wrap around.
bool element_of(bool value) { return value; }
double element_of(double value) { return value; }
std::int64_t element_of(std::integral auto value) { return static_cast<std::int64_t>(value); }
double element_of(std::optional<std::int64_t> count) {
  return count ? static_cast<double>(*count) : std::numeric_limits<double>::quiet_NaN();
}

template <typename Element>
constexpr const char* dtype_name = "int64";
template <>
constexpr const char* dtype_name<double> = "float64";
template <>
constexpr const char* dtype_name<bool> = "bool";

/// `empty` is numpy.empty, so NumPy owns the memory, and the build needs none of it.
nb::dict step_arrays(const LoadedRun& run, const nb::callable& empty) {
  std::size_t rows = 0;
  for (const analysis::Rank& rank : run.job.ranks) {
    for (const analysis::Process& process : rank.processes) rows += process.timeline.steps.size();
  }
  nb::dict columns;
  std::vector<void*> elements;
  analysis::for_each_column({}, [&](const char* name, const auto& value) {
    using Element = decltype(element_of(value));
    const nb::object array = empty(rows, dtype_name<Element>);
    elements.push_back(nb::cast<nb::ndarray<Element, nb::ndim<1>, nb::c_contig>>(array, /*convert=*/false).data());
    columns[name] = array;
  });
  {
    const WithoutGil released;
    const Sweeper sweeper;
    analysis::for_each_step_row(run.job, [&elements, index = std::size_t{0}](const analysis::StepRow& row) mutable {
      analysis::for_each_column(row,
                                [index, column = elements.begin()](const char* /*name*/, const auto& value) mutable {
                                  static_cast<decltype(element_of(value))*>(*column++)[index] = element_of(value);
                                });
      ++index;
    });
  }
  return columns;
}

}  // namespace

void bind_runs(nb::module_& module) {
  nb::class_<LoadedRun>(module, "LoadedRun")
      .def("json", [](const LoadedRun& run) { return output::json_report(run.report); })
      .def("text", [](const LoadedRun& run) { return output::text_report(run.report); })
      .def("html",
           [](const LoadedRun& run) {
             const Sweeper sweeper;
             return output::html_report(run.job, run.report);
           })
      .def("steps", step_columns)
      .def("arrays", step_arrays, "empty"_a);
  module.def("load", load, "directories"_a, "warmup"_a.none(), "data_parallel"_a.none(), "flops_per_step"_a.none(),
             "dtype"_a.none(), "peak_tflops"_a.none(), nb::call_guard<WithoutGil>());
}

}  // namespace stepwatch::python
