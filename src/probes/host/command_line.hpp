#pragma once

#include <string>
#include <vector>

namespace stepwatch::probes {

/// The arguments as a shell would take them, without their secrets, and cut short if they are very long.
std::string command_text(std::vector<std::string> arguments);

/// The same for this process. Empty if /proc doesn't tell.
std::string own_command_text();

}  // namespace stepwatch::probes
