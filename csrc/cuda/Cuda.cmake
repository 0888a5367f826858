# Defines orderengine_cuda: the real back end if nvcc is at hand, and otherwise its stand-in. No GPU is asked for.

if(NOT CMAKE_CUDA_COMPILER_LOADED)
  add_library(orderengine_cuda OBJECT cuda/absent.cpp)
  target_link_libraries(orderengine_cuda PRIVATE orderengine_options)
  return()
endif()

find_package(CUDAToolkit REQUIRED)
add_library(orderengine_cuda OBJECT ${cuda_sources})
# The static runtime looks for the driver only when first called, so the library loads without one.
target_link_libraries(orderengine_cuda PRIVATE orderengine_options PUBLIC CUDA::cudart_static)
set_target_properties(orderengine_cuda PROPERTIES CUDA_ARCHITECTURES "${cuda_architectures}")
target_compile_options(orderengine_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
set(hot_sources cuda/device/linear.cu cuda/device/registers.cu cuda/device/resident.cu)
set_property(SOURCE ${hot_sources} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON) # so that they compile side by side
set_property(SOURCE cuda/device/operations.cu PROPERTY SKIP_UNITY_BUILD_INCLUSION ON) # its floats are vectors
if(ORDERENGINE_WERROR)
  set_property(SOURCE ${hot_sources} PROPERTY COMPILE_OPTIONS -Xptxas=-v,--warn-on-spills,--warning-as-error)
endif()
