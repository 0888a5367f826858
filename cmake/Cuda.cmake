# Finds nvcc, and says how device code is compiled.
set(cuda_sources backend.cpp call.cpp ensemble.cpp hvp.cpp influence.cpp kernels.cpp launcher.cpp layout.cpp memory.cpp
  orders.cpp plan.cpp query.cpp runtime.cpp tiled_machine.cpp tiles.cpp train.cpp transfer.cpp workspace.cpp
  device/arrays.cu device/duals.cu device/ends.cu device/linear.cu device/operations.cu device/registers.cu
  device/resident.cu device/results.cu device/step_adjoint.cu device/steps.cu device/stopping.cu device/tables.cu
  device/whole_step.cu)
list(TRANSFORM cuda_sources PREPEND ${PROJECT_SOURCE_DIR}/csrc/cuda/)

if(NOT ORDERENGINE_CUDA OR (ORDERENGINE_CUDA STREQUAL AUTO AND (CMAKE_CROSSCOMPILING OR ORDERENGINE_SANITIZE)))
  return()
endif()

# Machine code for the A100 and the H100, and PTX for whatever comes after. All come from one PTX, so the slow front
# end runs once. What the user asks for is read before CMake fills in its default.
set(cuda_architectures ${CMAKE_CUDA_ARCHITECTURES} $ENV{CUDAARCHS})
if(cuda_architectures MATCHES "^(native|all-major|all)")
  set(cuda_architectures ${CMAKE_MATCH_1})
else()
  set(cuda_code --generate-code=arch=compute_80,code=[sm_80,sm_90,compute_80])
  list(FILTER cuda_architectures EXCLUDE REGEX "^(80|90)(-real|-virtual)?$")
  if(NOT cuda_architectures)
    set(cuda_architectures OFF)
  endif()
endif()
set(CMAKE_CUDA_ARCHITECTURES ${cuda_architectures})

if(ORDERENGINE_CUDA STREQUAL AUTO)
  include(CheckLanguage)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    return()
  endif()
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_version)
  if(NOT nvcc_version MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 12)
    message(WARNING "Building without the cuda back end, which needs nvcc 12 or newer")
    return()
  endif()
endif()

set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
if(CMAKE_VERSION VERSION_LESS 3.25.2) # which is the first to know the flag; Debian 12 has 3.25.1
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()

set(cuda_flags ${cuda_code}
  --fmad=false --ftz=false --prec-div=true --prec-sqrt=true -lineinfo -Xcompiler=-ffp-contract=off)
if(ORDERENGINE_WERROR)
  list(APPEND cuda_flags -Werror=all-warnings)
endif()
