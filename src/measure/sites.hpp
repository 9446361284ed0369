// Where in the job's Python code the `other` phase went, by the samples of its stack.
#pragma once

#include <map>
#include <vector>

#include "log/site.hpp"
#include "timeline/timeline.hpp"

namespace stepwatch::analysis {

class SiteProfile {
 public:
  struct Function {
    log::Site site;    ///< Its heaviest line.
    double share = 0;  ///< Of the samples, for all its lines.
  };

  /// The samples of the steps from `first` up to `end`.
  void add(const Timeline& timeline, std::size_t first, std::size_t end);

  [[nodiscard]] std::size_t samples() const { return samples_; }
  [[nodiscard]] double share(log::Site::Work work) const;
  /// Heaviest first.
  [[nodiscard]] std::vector<Function> functions(log::Site::Work work = log::Site::Work::own) const;

 private:
  std::map<log::Site, double> weights_;
  double total_weight_ = 0;
  std::size_t samples_ = 0;
};

}  // namespace stepwatch::analysis
