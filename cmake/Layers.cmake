# In a unity build a target is one translation unit, so that a clash of names doesn't depend on how files are batched.
if(NOT DEFINED CMAKE_UNITY_BUILD_BATCH_SIZE)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
endif()

# What all of our own code is compiled with.
add_library(stepwatch_settings INTERFACE)
target_include_directories(stepwatch_settings INTERFACE "${PROJECT_SOURCE_DIR}/include")
target_compile_definitions(stepwatch_settings INTERFACE STEPWATCH_VERSION="${PROJECT_VERSION}")
# Fused multiply-adds would make percentiles differ from NumPy's in the last bit.
target_compile_options(stepwatch_settings INTERFACE -Wall -Wextra -Wconversion -Wshadow -ffp-contract=off)
# A new phase, role or kind of exit must be given its case wherever the others have one.
target_compile_options(stepwatch_settings INTERFACE -Werror=switch)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  target_compile_options(stepwatch_settings INTERFACE -Wno-restrict)  # It fires on correct uses of std::string.
elseif(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  target_compile_options(stepwatch_settings INTERFACE -Wno-deprecated-declarations)  # libstdc++ 12 calls its own.
endif()
# Fewer indirect calls, each of which is a cache miss when a hook runs between two steps.
target_compile_options(stepwatch_settings INTERFACE -fno-plt -fno-semantic-interposition)
target_link_libraries(stepwatch_settings INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

# What the C++ tests add: optimising them would take far longer than running them.
add_library(stepwatch_test_settings INTERFACE)
target_compile_options(stepwatch_test_settings INTERFACE -O0)

# Lets TARGET, and whatever links it, include "NAME/...". A folder of its own holds a link to src/NAME and to
# nothing else, so including a layer that isn't linked fails to compile.
function(stepwatch_expose_headers target name)
  set(view "${PROJECT_BINARY_DIR}/layers/${name}/src")
  cmake_path(GET name PARENT_PATH parent)
  file(MAKE_DIRECTORY "${view}/${parent}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/src/${name}" "${view}/${name}" SYMBOLIC)
  target_include_directories(${target} PUBLIC "${view}")
endfunction()

# Builds src/FOLDER as the library stepwatch_NAME, on top of the layers that follow. NAME is the folder's last part.
function(stepwatch_layer folder)
  cmake_path(GET folder FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp")
  add_library(stepwatch_${name} STATIC ${sources})
  stepwatch_expose_headers(stepwatch_${name} ${folder})
  list(TRANSFORM ARGN PREPEND stepwatch_ OUTPUT_VARIABLE layers)
  target_link_libraries(stepwatch_${name} PUBLIC stepwatch_settings ${layers})
endfunction()
