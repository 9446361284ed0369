// What the Python processes below us are told, through their environment.
#pragma once

#include <string>

#include "trials/settings.hpp"

namespace stepwatch::cli {

/// Puts our sitecustomize first on the path of every Python below us.
void hook_python();

/// Has python/stepwatch/_apply make these changes, and no others.
void ask_for_changes(const trials::Changes& changes);
/// Has python/stepwatch/_trial follow that plan.
void ask_for_trial(const std::string& plan);

}  // namespace stepwatch::cli
