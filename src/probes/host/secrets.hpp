// Runs get attached to tickets, so what looks like a secret is never written into one. In doubt, a value is hidden.
#pragma once

#include <string>
#include <vector>

namespace stepwatch::probes {

/// A command's arguments, with `***` for each secret in them. docs/guides/html.md lists what counts as one.
std::vector<std::string> without_secrets(std::vector<std::string> arguments);

}  // namespace stepwatch::probes
