# `make fuzz` builds these, with clang. In other builds they only tell clang-tidy how they are compiled.
if(NOT TARGET GTest::gtest)
  return()
endif()

add_library(stepwatch_fuzzing STATIC EXCLUDE_FROM_ALL reading.cpp ../cpp/every_output.cpp)
target_link_libraries(stepwatch_fuzzing PUBLIC stepwatch_output stepwatch_runs stepwatch_import stepwatch_json GTest::gtest)
foreach(name log_reader trace_importer)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(${name} PRIVATE stepwatch_fuzzing)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
