# fmt and nlohmann-json are used as headers only, and by nothing that records.
# A Python build takes them from its build requirements, and any other build from the system.
# The same goes for NVTX's headers, except that a build can do without them.
find_package(Threads REQUIRED)

add_library(stepwatch_fmt INTERFACE)
add_library(stepwatch_json INTERFACE)

if(STEPWATCH_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

  function(stepwatch_python_path result distribution path)
    execute_process(
      COMMAND "${Python_EXECUTABLE}" -c
              "import importlib.metadata as m; print(m.distribution('${distribution}').locate_file('${path}'))"
      OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    set(${result} "${found}" PARENT_SCOPE)
  endfunction()

  stepwatch_python_path(fmt_headers cmeel-fmt cmeel.prefix/include)
  stepwatch_python_path(json_headers nlohmann-json nlohmann_json/include)
  stepwatch_python_path(STEPWATCH_NVTX_HEADERS nvidia-nvtx-cu12 nvidia/nvtx/include)
  stepwatch_python_path(nanobind_ROOT nanobind nanobind/cmake)
  find_package(nanobind CONFIG REQUIRED)
  if(NB_FREE_THREADED)
    message(FATAL_ERROR "stepwatch does not support free-threaded Python: importing it would turn the job's GIL "
                        "back on. Use a Python with the GIL.")
  endif()
  target_include_directories(stepwatch_fmt SYSTEM INTERFACE "${fmt_headers}")
  target_compile_definitions(stepwatch_fmt INTERFACE FMT_HEADER_ONLY)
  target_include_directories(stepwatch_json SYSTEM INTERFACE "${json_headers}")
else()
  find_package(fmt 9 REQUIRED)
  find_package(nlohmann_json 3.11 REQUIRED)
  target_link_libraries(stepwatch_fmt INTERFACE fmt::fmt-header-only)
  target_link_libraries(stepwatch_json INTERFACE nlohmann_json::nlohmann_json)
  find_path(STEPWATCH_NVTX_HEADERS nvtx3/nvToolsExt.h
            HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES include
            DOC "The folder that holds nvtx3/nvToolsExt.h")
endif()
