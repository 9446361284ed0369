// How a job shares its work out among its ranks.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "timeline/process_properties.hpp"

namespace stepwatch::analysis {

struct Job;

/// The sizes multiply to the number of ranks.
struct Layout {
  std::size_t data = 1;  ///< Ranks that have batches of their own.
  std::size_t tensor = 1;
  std::size_t pipeline = 1;
  std::size_t context = 1;
  std::string sharding;  ///< Of the parameters, gradients or optimizer, such as `fsdp2` or `zero1`. Empty if none.

  [[nodiscard]] std::size_t ranks_a_batch() const { return tensor * pipeline * context; }
};

/// Nothing if the ranks don't tell, or work together in a way that no hook explains.
std::optional<Layout> layout_of(const Job& job);

/// Where some ranks count their batches and others only their models' inputs, the second have none of their own.
void drop_shared_counts(Job& job);

}  // namespace stepwatch::analysis
