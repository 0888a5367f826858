# The CUDA back end's own sources, compiled for the host against a stand-in for the runtime.
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS context)

add_library(emulated_options INTERFACE)
target_include_directories(emulated_options INTERFACE include .)
target_link_libraries(emulated_options INTERFACE orderengine_options Boost::context)
# Kernels read their workspace as floats and as quads of them.
target_compile_options(emulated_options INTERFACE -fno-strict-aliasing)

set(device_sources ${cuda_sources})
list(FILTER device_sources INCLUDE REGEX "\\.cu$")
set_source_files_properties(${device_sources} PROPERTIES LANGUAGE CXX)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  # Faster than checking for the instruction at every multiply-add.
  set_source_files_properties(${device_sources} PROPERTIES COMPILE_OPTIONS -mfma COMPILE_DEFINITIONS OE_TARGET=emulated)
endif()

# The kernels that have mutants are libraries of their own.
function(add_kernels name file)
  add_library(${name} OBJECT ${PROJECT_SOURCE_DIR}/csrc/cuda/device/${file}.cu)
  target_link_libraries(${name} PUBLIC emulated_options)
endfunction()

set(kernel_libraries)
foreach(file linear operations resident)
  add_kernels(emulated_${file} ${file})
  list(APPEND kernel_libraries emulated_${file})
  list(FILTER cuda_sources EXCLUDE REGEX "/${file}\\.cu$")
endforeach()
add_library(emulated_runtime OBJECT runtime.cpp threads.cpp ${cuda_sources})
target_link_libraries(emulated_runtime PUBLIC emulated_options)

# With its folder on LD_LIBRARY_PATH, the Python package loads this library in place of its own.
add_engine_library(orderengine_emulated "emulated_runtime;${kernel_libraries}")
set_target_properties(orderengine_emulated PROPERTIES OUTPUT_NAME orderengine)

if(NOT ORDERENGINE_TESTS)
  return()
endif()

add_library(emulator_tests OBJECT test_kernels.cpp test_plan.cpp test_runtime.cpp)
target_include_directories(emulator_tests PRIVATE ../native include)
target_link_libraries(emulator_tests PUBLIC test_support)

function(add_emulator_program name kernels)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE emulator_tests orderengine_objects emulated_runtime ${kernels})
endfunction()

add_emulator_program(test_emulated "${kernel_libraries}")
foreach(part kernels plan runtime)
  add_test(NAME cuda_${part} COMMAND test_emulated --source-file=*test_${part}.cpp)
endforeach()

# A copy of the kernels with one mistake, on which the tests must fail with `symptom`.
function(add_mutant name file header right wrong symptom)
  set(source ${PROJECT_SOURCE_DIR}/csrc/cuda/device/${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} original)
  string(REPLACE "${right}" "${wrong}" mutated "${original}")
  if(mutated STREQUAL original)
    message(FATAL_ERROR "${header} no longer has the line that the mutant ${name} changes")
  endif()
  file(CONFIGURE OUTPUT ${name}/cuda/device/${header} CONTENT "${mutated}" @ONLY)
  add_kernels(${name}_kernels ${file})
  target_include_directories(${name}_kernels BEFORE PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name})
  list(TRANSFORM kernel_libraries REPLACE emulated_${file} ${name}_kernels)
  add_emulator_program(mutant_${name} "${kernel_libraries}")
  add_test(NAME cuda_catches_${name} COMMAND mutant_${name} --source-file=*test_kernels.cpp --abort-after=1)
  set_tests_properties(cuda_catches_${name} PROPERTIES PASS_REGULAR_EXPRESSION "${symptom}")
endfunction()

add_mutant(removed_barrier resident backward.cuh "run.team.sync();  // the errors are in place, and the old" "//" "bits differ")
add_mutant(unawaited_copies linear tile.cuh "wait_for_copies<kStages - 2>" "wait_for_copies<kStages - 1>" "bits differ")
add_mutant(lanes_out_of_step operations half_warp.cuh "__syncwarp(mask());  // the vector is stored" "" "bits differ")
if(ORDERENGINE_SANITIZE MATCHES address)
  # This one changes no result, so only exact-size buffers can tell.
  add_mutant(index_off_by_one resident loss.cuh "lesser(e, count - 1)" "lesser(e, count)" "heap-buffer-overflow")
endif()
