#include "measure/peak_flops.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "log/flops.hpp"

namespace stepwatch::analysis {
namespace {

struct PeakRow {
  std::string_view model;
  std::string_view variant;
  std::array<double, log::dtype_names.size()> tflops;  ///< Zero where there is none, or we know none.
};

/// The first row that matches counts. A row of zeros keeps a variant from passing for its sibling.
constexpr auto peak_rows = std::to_array<PeakRow>({
    {.model = "V100", .variant = "SXM2", .tflops = {15.7, 0, 125, 0, 0}},
    {.model = "V100", .variant = "PCIE", .tflops = {14, 0, 112, 0, 0}},
    {.model = "T4", .variant = "", .tflops = {8.1, 0, 65, 0, 0}},
    {.model = "A10", .variant = "", .tflops = {31.2, 62.5, 125, 125, 0}},
    {.model = "A10G", .variant = "", .tflops = {0, 0, 70, 70, 0}},
    {.model = "A30", .variant = "", .tflops = {10.3, 82.6, 165, 165, 0}},
    {.model = "A40", .variant = "", .tflops = {37.4, 74.8, 149.7, 149.7, 0}},
    {.model = "A100", .variant = "64GB", .tflops = {}},
    {.model = "A100", .variant = "", .tflops = {19.5, 156, 312, 312, 0}},
    {.model = "A800", .variant = "", .tflops = {19.5, 156, 312, 312, 0}},
    {.model = "L4", .variant = "", .tflops = {30.3, 60, 121, 121, 242.5}},
    {.model = "L40", .variant = "", .tflops = {90.5, 90.5, 181, 181, 362}},
    {.model = "L40S", .variant = "", .tflops = {91.6, 183, 362, 362, 733}},
    {.model = "H20", .variant = "NVL16", .tflops = {}},
    {.model = "H20", .variant = "", .tflops = {44, 74, 148, 148, 296}},
    {.model = "H100", .variant = "PCIE", .tflops = {51.2, 378, 756, 756, 1513}},
    {.model = "H100", .variant = "NVL", .tflops = {60, 417.5, 835.5, 835.5, 1670.5}},
    {.model = "H100", .variant = "HBM3", .tflops = {67, 494.7, 989.4, 989.4, 1979}},
    {.model = "H100", .variant = "SXM5", .tflops = {67, 494.7, 989.4, 989.4, 1979}},
    {.model = "H200", .variant = "NVL", .tflops = {60, 417.5, 835.5, 835.5, 1670.5}},
    {.model = "H200", .variant = "", .tflops = {67, 494.5, 989, 989, 1979}},
    {.model = "H800", .variant = "NVL", .tflops = {}},
    {.model = "H800", .variant = "PCIE", .tflops = {51.2, 378, 756, 756, 1513}},
    {.model = "H800", .variant = "", .tflops = {67, 494.7, 989.4, 989.4, 1979}},
    {.model = "GH200", .variant = "", .tflops = {67, 494.5, 989, 989, 1979}},
    {.model = "B200", .variant = "", .tflops = {0, 1125, 2250, 2250, 4500}},
    {.model = "B300", .variant = "", .tflops = {0, 1125, 2250, 2250, 4500}},
    {.model = "GB200", .variant = "", .tflops = {0, 1250, 2500, 2500, 5000}},
    {.model = "GB300", .variant = "", .tflops = {0, 1250, 2500, 2500, 5000}},
    {.model = "A6000", .variant = "", .tflops = {38.7, 77.4, 154.8, 154.8, 0}},
    {.model = "6000", .variant = "ADA", .tflops = {91.1, 182, 364, 364, 728}},
    {.model = "3090", .variant = "TI", .tflops = {}},
    {.model = "3090", .variant = "", .tflops = {35.6, 35.6, 71, 71, 0}},
    {.model = "4090", .variant = "LAPTOP", .tflops = {}},
    {.model = "4090", .variant = "D", .tflops = {}},
    {.model = "4090", .variant = "", .tflops = {82.6, 82.6, 165.2, 165.2, 330.3}},
    {.model = "5090", .variant = "LAPTOP", .tflops = {}},
    {.model = "5090", .variant = "D", .tflops = {}},
    {.model = "5090", .variant = "", .tflops = {104.8, 104.8, 209.5, 209.5, 419}},
});

/// In capitals, with a space on both sides of each word, so that A10 is not found in A100.
std::string spaced_words(std::string_view name) {
  std::string words = " ";
  for (const char letter : name) {
    if (letter >= 'a' && letter <= 'z') {
      words += static_cast<char>(letter - 'a' + 'A');
    } else {
      words += letter == '-' ? ' ' : letter;
    }
  }
  return words + ' ';
}

}  // namespace

bool is_vgpu(std::string_view gpu_name) {
  if (gpu_name.starts_with("GRID ")) return true;
  // The others end in a dash, their memory in GB and their series, if they have one: A10-4Q, H200-1-18CME, A10G-12.
  const std::size_t dash = gpu_name.rfind('-');
  if (dash == std::string_view::npos) return false;
  const std::string_view profile = gpu_name.substr(dash + 1);
  const std::size_t digits = std::min(profile.find_first_not_of("0123456789"), profile.size());
  if (digits == 0) return false;
  const std::string_view series = profile.substr(digits);
  if (series.empty()) return digits < 3;  // A100-PG509-200 is a board's number.
  return series == "A" || series == "B" || series == "C" || series == "CME" || series == "Q";
}

std::optional<double> dense_peak(std::string_view gpu_name, std::size_t dtype) {
  const std::string words = spaced_words(gpu_name);
  const auto has = [&words](std::string_view word) {
    return word.empty() || words.find(spaced_words(word)) != std::string::npos;
  };
  if (has("MIG") || is_vgpu(gpu_name)) return std::nullopt;  // A slice of the GPU that it is named after.
  const auto* row =
      std::ranges::find_if(peak_rows, [&](const PeakRow& one) { return has(one.model) && has(one.variant); });
  if (row == peak_rows.end() || row->tflops[dtype] == 0) return std::nullopt;
  return row->tflops[dtype] * 1e12;
}

}  // namespace stepwatch::analysis
