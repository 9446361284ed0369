add_executable(generated_comparisons generated_comparisons.cpp)
target_include_directories(generated_comparisons PRIVATE ../tests/cpp)
target_link_libraries(generated_comparisons PRIVATE stepwatch_compare)

foreach(program generate_run decode_run)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE stepwatch_log)
endforeach()

find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  message(WARNING "Skipping the scope benchmark: Google Benchmark is not installed (Debian: libbenchmark-dev)")
  return()
endif()

add_executable(scope_benchmark scope_benchmark.cpp)
target_link_libraries(scope_benchmark PRIVATE stepwatch::stepwatch stepwatch_settings benchmark::benchmark)
