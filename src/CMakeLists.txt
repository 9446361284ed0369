# Each layer, with those that it may include. docs/architecture.md draws them.
stepwatch_layer(base)
# Objects of their own, so that a program which only records links nothing of fmt.
set_source_files_properties(base/terminal.cpp base/wording.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
stepwatch_layer(log base)

# Recording.
stepwatch_layer(record log)
stepwatch_layer(probes record)
if(STEPWATCH_NVTX_HEADERS)
  target_include_directories(stepwatch_probes SYSTEM PRIVATE "${STEPWATCH_NVTX_HEADERS}")
  set_source_files_properties(probes/nsight/nvtx.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # It has many macros.
  set_source_files_properties(probes/nsight/nvtx_missing.cpp PROPERTIES HEADER_FILE_ONLY ON)
else()
  message(STATUS "Building without NVTX; set STEPWATCH_NVTX_HEADERS to the folder that holds nvtx3/")
  set_source_files_properties(probes/nsight/nvtx.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
stepwatch_layer(session probes)

# Analysis.
stepwatch_layer(timeline log)
stepwatch_layer(job timeline)
stepwatch_layer(measure job)
stepwatch_layer(diagnose measure)
stepwatch_layer(live diagnose record)
stepwatch_layer(compare diagnose)
stepwatch_layer(trials compare)
stepwatch_layer(runs live)
stepwatch_layer(output live trials)
stepwatch_embed_page(stepwatch_output)

# Tools beside the recorder.
stepwatch_layer(import log)
stepwatch_layer(tuner probes)
stepwatch_layer(compat/timers session)
stepwatch_layer(compat/callbacks probes)

foreach(layer base compare trials output tuner)
  target_link_libraries(stepwatch_${layer} PRIVATE stepwatch_fmt)
endforeach()
foreach(layer output import tuner)
  target_link_libraries(stepwatch_${layer} PRIVATE stepwatch_json)
endforeach()

# The public library: the layers that record, in one archive that depends on nothing.
add_library(stepwatch STATIC
  $<TARGET_OBJECTS:stepwatch_timers> $<TARGET_OBJECTS:stepwatch_session> $<TARGET_OBJECTS:stepwatch_probes>
  $<TARGET_OBJECTS:stepwatch_record> $<TARGET_OBJECTS:stepwatch_log> $<TARGET_OBJECTS:stepwatch_base>)
add_library(stepwatch::stepwatch ALIAS stepwatch)
set_target_properties(stepwatch PROPERTIES LINKER_LANGUAGE CXX)
target_compile_features(stepwatch PUBLIC cxx_std_20)
target_include_directories(stepwatch PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(stepwatch PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# For a project that adds ours as a subdirectory, having found MPI. stepwatchConfig.cmake serves the others.
if(TARGET MPI::MPI_CXX)
  add_library(stepwatch_mpi INTERFACE)
  add_library(stepwatch::mpi ALIAS stepwatch_mpi)
  target_link_libraries(stepwatch_mpi INTERFACE stepwatch MPI::MPI_CXX)
endif()

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(stepwatch_cli ${cli_sources})
stepwatch_expose_headers(stepwatch_cli cli)
target_link_libraries(stepwatch_cli PRIVATE stepwatch_output stepwatch_runs stepwatch_session stepwatch_import
                      stepwatch_fmt stepwatch_cxx_runtime)
set_target_properties(stepwatch_cli PROPERTIES
  OUTPUT_NAME stepwatch RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
# The program finds its sitecustomize relative to itself: in a wheel, in a prefix and in the build tree alike.
target_compile_definitions(stepwatch_cli PRIVATE STEPWATCH_BOOT_DIR="../share/stepwatch/boot")
configure_file(../python/boot/sitecustomize.py "${PROJECT_BINARY_DIR}/share/stepwatch/boot/sitecustomize.py" COPYONLY)
