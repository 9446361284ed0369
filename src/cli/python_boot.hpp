#pragma once

namespace stepwatch::cli {

/// Puts our sitecustomize first on the path of every Python below us.
void hook_python();

}  // namespace stepwatch::cli
