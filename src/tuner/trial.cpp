#include "tuner/trial.hpp"

#include <fmt/format.h>

namespace stepwatch::tuner {

std::string arguments_text(const Setting& setting) {
  std::string text = fmt::format("num_workers={}", setting.workers);
  if (setting.workers > 0) {
    text += fmt::format(", prefetch_factor={}, persistent_workers={}", setting.prefetch,
                        setting.persistent ? "True" : "False");
  }
  return setting.pinned ? text + ", pin_memory=True" : text;
}

}  // namespace stepwatch::tuner
