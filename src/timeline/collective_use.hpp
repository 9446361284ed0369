// Which collectives a process took part in, and how long it waited for each.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "log/collective.hpp"
#include "log/job_failure.hpp"

namespace stepwatch::analysis {

struct CollectiveTotals {
  double calls = 0;
  double bytes = 0;
  double wait_s = 0;
};

struct CollectiveKey {
  log::CollectiveKind kind = log::CollectiveKind::unknown;
  std::uint16_t group = 0;

  auto operator<=>(const CollectiveKey&) const = default;
};

struct CollectiveUse {
  std::map<CollectiveKey, std::vector<CollectiveTotals>> totals;  ///< For each `step_group_of`.
  /// The last that it entered or, if its GPU stood behind in a stall, that its GPU did.
  std::optional<log::Collective> last;
  bool is_in_last = false;  ///< It was still there when the log ended.
};

class CollectiveCollector {
 public:
  explicit CollectiveCollector(const log::GpuPlace& stalled_gpu) : stalled_gpu_(stalled_gpu) {}

  /// Takes the training thread's events, in order, as they are placed. Those outside the steps have none.
  void add(const log::Event& event, std::optional<std::size_t> in_step);
  /// Of the one that a wait is for now, or 0.
  [[nodiscard]] std::uint16_t group() const { return current_ ? current_->group : 0; }
  CollectiveUse finish() &&;

 private:
  void enter(log::Collective collective, std::optional<std::size_t> step);
  CollectiveTotals& totals_in(std::size_t step);

  log::GpuPlace stalled_gpu_;
  CollectiveUse use_;
  std::optional<log::Collective> current_;
  std::optional<log::Collective> on_stalled_gpu_;
  std::map<log::CollectiveKind, log::Collective> latest_;
  int open_waits_ = 0;
  int open_launches_ = 0;
  bool has_raised_ = false;
  std::int64_t since_ns_ = 0;
};

}  // namespace stepwatch::analysis
