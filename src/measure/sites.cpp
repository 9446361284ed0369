#include "measure/sites.hpp"

#include <algorithm>
#include <utility>

namespace stepwatch::analysis {

void SiteProfile::add(const Timeline& timeline, std::size_t first, std::size_t end) {
  std::map<std::uint16_t, double> by_number;
  const auto& samples = timeline.site_samples;
  for (auto sample = std::ranges::lower_bound(samples, first, {}, &SiteSample::step);
       sample != samples.end() && sample->step < end; ++sample) {
    by_number[sample->site] += sample->weight_ms;
    ++samples_;
  }
  for (const auto& [number, weight] : by_number) {
    total_weight_ += weight;
    const auto site = timeline.properties.sites.find(number);
    if (site != timeline.properties.sites.end() && weight > 0) weights_[site->second] += weight;
  }
}

double SiteProfile::share(log::Site::Work work) const {
  double sum = 0;
  for (const auto& [site, weight] : weights_) sum += site.work == work ? weight / total_weight_ : 0;
  return sum;
}

std::vector<SiteProfile::Function> SiteProfile::functions(log::Site::Work work) const {
  struct Sum {
    Function function;
    double heaviest = 0;
  };
  std::map<std::pair<std::string_view, std::string_view>, Sum> sums;
  for (const auto& [site, weight] : weights_) {
    if (site.work != work || site.file.empty()) continue;
    Sum& sum = sums[{site.file, site.function}];
    sum.function.share += weight / total_weight_;
    if (weight > sum.heaviest) std::tie(sum.function.site, sum.heaviest) = std::pair{site, weight};
  }
  std::vector<Function> functions;
  functions.reserve(sums.size());
  for (auto& [name, sum] : sums) functions.push_back(std::move(sum.function));
  std::ranges::stable_sort(functions, std::greater{}, &Function::share);
  return functions;
}

}  // namespace stepwatch::analysis
