# The Python tests build and run these against the installed library. This tells clang-tidy how.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(TARGET MPI::MPI_CXX)
  add_library(stepwatch_mpi_programs OBJECT EXCLUDE_FROM_ALL
    ../python/jobs/mpi_ranks.cpp ../../examples/cpp/mpi_timers.cpp)
  target_link_libraries(stepwatch_mpi_programs PRIVATE stepwatch_settings MPI::MPI_CXX)
endif()

if(NOT TARGET GTest::gmock_main)
  set(reason "GoogleTest with gmock was not found (on Debian: apt-get install libgtest-dev libgmock-dev)")
  if(DEFINED ENV{CI})
    message(FATAL_ERROR "CI must run the C++ tests, but ${reason}")
  endif()
  message(WARNING "The C++ tests are skipped: ${reason}")
  return()
endif()

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
set(layers runs timers)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  # The other tests and layers take most of the time to compile. Their only threads are the analysis's, which
  # scale_test.cpp runs too.
  list(FILTER test_sources INCLUDE REGEX "/(api|directory|gpu_sampler|probes|recent|record|scale|timers)_test.cpp$")
else()
  list(APPEND layers output import tuner json)
endif()
list(TRANSFORM layers PREPEND stepwatch_)
add_executable(stepwatch_tests ${test_sources})
target_link_libraries(stepwatch_tests PRIVATE ${layers} stepwatch_test_settings GTest::gmock_main)

include(GoogleTest)
gtest_discover_tests(stepwatch_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
