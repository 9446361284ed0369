#pragma once

#include <string>

#include "tuner/tuning.hpp"

namespace stepwatch::tuner {

std::string tuning_text(const Tuning& tuning);
std::string tuning_json(const Tuning& tuning);

}  // namespace stepwatch::tuner
