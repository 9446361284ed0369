# Stand-ins for NVIDIA's libraries, for machines without a GPU. They are never installed.
# Each folder here is one library, named as the real one is and compiled against NVIDIA's own headers.
if(NOT STEPWATCH_PYTHON)
  message(WARNING "The GPU tests are skipped: NVIDIA's headers come from the Python environment that `make test` sets up")
  return()
endif()
stepwatch_python_path(cuda_headers nvidia-cuda-runtime-cu12 nvidia/cuda_runtime/include)
stepwatch_python_path(nvml_headers nvidia-nvml-dev-cu12 nvidia/nvml_dev/include)
stepwatch_python_path(nvtx_headers nvidia-nvtx-cu12 nvidia/nvtx/include)

add_library(stepwatch_stand_ins INTERFACE)
target_include_directories(stepwatch_stand_ins INTERFACE "${PROJECT_SOURCE_DIR}/tests")
target_include_directories(stepwatch_stand_ins SYSTEM INTERFACE "${cuda_headers}" "${nvml_headers}" "${nvtx_headers}")

file(GLOB sources CONFIGURE_DEPENDS */stand_in.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  add_library(stand_in_${name} SHARED "${source}")
  set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION 1 UNITY_BUILD OFF)
  target_link_libraries(stand_in_${name} PRIVATE stepwatch_settings stepwatch_test_settings stepwatch_stand_ins)
  list(APPEND stand_ins stand_in_${name})
endforeach()

# A program of their own, so that the other tests run on a machine without drivers.
file(GLOB test_sources CONFIGURE_DEPENDS *_test.cpp)
if(test_sources AND TARGET GTest::gmock_main)
  add_executable(stepwatch_gpu_tests ${test_sources})
  target_link_libraries(stepwatch_gpu_tests PRIVATE stepwatch_runs stepwatch_session stepwatch_timers
                        stepwatch_callbacks stepwatch_stand_ins ${stand_ins} GTest::gmock_main)
  target_link_libraries(stepwatch_gpu_tests PRIVATE stepwatch_test_settings)
  gtest_discover_tests(stepwatch_gpu_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
endif()
