find_package(doctest 2.4 REQUIRED)

add_library(test_support STATIC main.cpp job.cpp recipe.cpp)
target_link_libraries(test_support PUBLIC orderengine_options doctest::doctest)
target_compile_definitions(test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

foreach(name abi arguments container_limits elementary ensemble float_mode instruction_sets
    random recipes same_bits software_fma threads)
  add_executable(test_${name} test_${name}.cpp)
  target_link_libraries(test_${name} PRIVATE test_support orderengine_objects orderengine_cuda)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1200 ENVIRONMENT TSAN_OPTIONS=halt_on_error=1)
endforeach()
target_compile_definitions(test_instruction_sets PRIVATE
  OE_OMITTED_ISAS="$<JOIN:${ORDERENGINE_OMIT_ISAS},+>" OE_EMULATES_AVX512=$<BOOL:${ORDERENGINE_EMULATE_AVX512}>)

# The fuzzer caps its address space, which qemu-user ignores.
if(NOT CMAKE_CROSSCOMPILING)
  add_library(fuzzer OBJECT fuzzed_inputs.cpp fuzzed_job.cpp hostile.cpp)
  target_link_libraries(fuzzer PUBLIC test_support)
  add_executable(test_fuzz test_fuzz.cpp)
  target_link_libraries(test_fuzz PRIVATE fuzzer orderengine_objects orderengine_cuda)
  add_test(NAME fuzz COMMAND test_fuzz)
endif()

add_executable(test_c99 test_c99.c)
set_target_properties(test_c99 PROPERTIES C_STANDARD 99 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF)
target_compile_options(test_c99 PRIVATE -pedantic-errors)
target_link_libraries(test_c99 PRIVATE orderengine orderengine_options)
add_test(NAME c99 COMMAND test_c99)

get_property(programs DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
add_custom_target(native_tests DEPENDS ${programs})

add_executable(measure_errors EXCLUDE_FROM_ALL measure_errors.cpp ${PROJECT_SOURCE_DIR}/csrc/core/software_fma.cpp)
target_link_libraries(measure_errors PRIVATE orderengine_options)

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(check bash ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.sh ${CMAKE_NM})
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libm.so.6
    OUTPUT_VARIABLE libm OUTPUT_STRIP_TRAILING_WHITESPACE)
  add_test(NAME exports COMMAND ${check} exports $<TARGET_FILE:orderengine>)
  add_test(NAME imports COMMAND ${check} imports $<TARGET_FILE:orderengine> ${libm})
  foreach(isa avx512 avx2 neon scalar)
    if(NOT TARGET orderengine_${isa}_float)
      continue()
    endif()
    add_test(NAME namespace_${isa} COMMAND_EXPAND_LISTS COMMAND ${check} namespace ${isa}
      $<TARGET_OBJECTS:orderengine_${isa}_float> $<TARGET_OBJECTS:orderengine_${isa}_double>)
  endforeach()
endif()
