#pragma once

#include <dlfcn.h>

#include <initializer_list>

namespace stepwatch::probes {

/// Points `function` at the first of `names` that the library has. False, and null, if it has none.
template <typename Function>
bool find_function(void* library, Function*& function, std::initializer_list<const char*> names) {
  function = nullptr;
  for (const char* name : names) {
    if (function == nullptr) function = reinterpret_cast<Function*>(::dlsym(library, name));
  }
  return function != nullptr;
}

}  // namespace stepwatch::probes
