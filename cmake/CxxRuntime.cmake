# A process loads only one libstdc++.so.6 and one libgcc_s.so.1, and we are imported before the job's first line. If we
# loaded the system's, an extension that brings newer ones would fail. So a Python build carries its own copies.
add_library(stepwatch_cxx_runtime INTERFACE)
if(STEPWATCH_PYTHON)
  include(CheckLinkerFlag)
  set(static_runtime -static-libstdc++ -static-libgcc)
  check_linker_flag(CXX "${static_runtime}" STEPWATCH_HAS_STATIC_RUNTIME)
  if(STEPWATCH_HAS_STATIC_RUNTIME)
    target_link_options(stepwatch_cxx_runtime INTERFACE ${static_runtime})
  else()
    message(WARNING "The compiler has no libstdc++.a, so stepwatch will load the shared libstdc++, and extensions that "
                    "need a newer one will fail under `stepwatch run`. Install it (RHEL: libstdc++-static).")
    unset(STEPWATCH_HAS_STATIC_RUNTIME CACHE)  # So that the next build looks again.
  endif()
endif()
