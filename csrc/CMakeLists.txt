# Everything behind the C API but the CUDA back end. The native tests link this too, to reach what the library hides.
add_library(orderengine_objects OBJECT
  api/batch.cpp api/dataset.cpp api/ensemble.cpp api/execution.cpp api/gpu_memory.cpp api/influence.cpp
  api/input_array.cpp api/library.cpp api/lowering.cpp api/net.cpp api/norms.cpp api/optimizer.cpp api/orders.cpp
  api/query.cpp api/schedule.cpp api/self_test.cpp api/settings.cpp api/state.cpp api/state_file.cpp api/train.cpp
  core/bounds.cpp core/error.cpp core/init.cpp core/phases.cpp core/software_fma.cpp
  cpu/backend.cpp cpu/instruction_sets.cpp
  host/buffer.cpp host/crew.cpp host/ensemble.cpp host/file.cpp host/group.cpp host/hvp.cpp host/influence.cpp
  host/machine.cpp host/parallel.cpp host/query.cpp host/sheets.cpp host/train.cpp
  reference/reference.cpp)
target_link_libraries(orderengine_objects PUBLIC orderengine_options)
target_compile_options(orderengine_objects PRIVATE ${vectorised})
set_property(SOURCE api/library.cpp api/lowering.cpp PROPERTY COMPILE_DEFINITIONS OE_VERSION="${PROJECT_VERSION}")

include(${PROJECT_SOURCE_DIR}/cmake/Nvtx.cmake)
include(cpu/Kernels.cmake)
include(cuda/Cuda.cmake)

function(add_engine_library name cuda_backend)
  add_library(${name} SHARED)
  target_link_libraries(${name} PRIVATE orderengine_objects ${cuda_backend})
  if(NOT APPLE)
    target_link_options(${name} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
  endif()
endfunction()

add_engine_library(orderengine orderengine_cuda)
add_library(orderengine::orderengine ALIAS orderengine)
target_include_directories(orderengine INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
include(${PROJECT_SOURCE_DIR}/cmake/Install.cmake)

if(ORDERENGINE_PYTHON)
  add_subdirectory(bindings)
endif()
