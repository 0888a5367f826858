# How all of our native code is compiled.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "orderengine needs GCC or Clang, for their vector types; found ${CMAKE_CXX_COMPILER_ID}")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# Link-time optimisation could move one instruction set's code into another's.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
set(CMAKE_UNITY_BUILD ${ORDERENGINE_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)

find_package(Threads REQUIRED)

add_library(orderengine_options INTERFACE)
target_include_directories(orderengine_options INTERFACE ${PROJECT_SOURCE_DIR}/csrc ${PROJECT_SOURCE_DIR}/csrc/include)
target_link_libraries(orderengine_options INTERFACE Threads::Threads)

# These come after the user's flags, so that none of theirs can change a bit of a result.
set(exact_arithmetic -fno-fast-math -ffp-contract=off -fno-math-errno -fno-lto)
set(warnings -Wall -Wextra -Wpedantic -Wshadow -Wno-psabi $<$<BOOL:${ORDERENGINE_WERROR}>:-Werror>)
target_compile_options(orderengine_options INTERFACE "$<$<COMPILE_LANGUAGE:C,CXX>:${exact_arithmetic};${warnings}>")

# The loops that matter are unrolled by hand or need only the vectoriser; the rest of -O3 makes the build longer.
target_compile_options(orderengine_options INTERFACE $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-O2>)
set(vectorised "$<$<AND:$<COMPILE_LANG_AND_ID:CXX,GNU>,$<CONFIG:Release>>:-fvect-cost-model=dynamic;-fpeel-loops>")

if(ORDERENGINE_SANITIZE)
  target_compile_options(orderengine_options INTERFACE
    "$<$<COMPILE_LANGUAGE:C,CXX>:-fsanitize=${ORDERENGINE_SANITIZE};-fno-sanitize-recover=all;-fno-omit-frame-pointer>")
  target_link_options(orderengine_options INTERFACE -fsanitize=${ORDERENGINE_SANITIZE})
endif()
