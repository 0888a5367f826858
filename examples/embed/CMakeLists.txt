cmake_minimum_required(VERSION 3.24)
project(embed LANGUAGES C CXX)

set(ORDERENGINE_SOURCE "" CACHE PATH "A checkout of orderengine to build along, instead of an installed one")
if(ORDERENGINE_SOURCE)
  add_subdirectory(${ORDERENGINE_SOURCE} orderengine)
else()
  find_package(orderengine REQUIRED)
endif()

add_executable(pendulums pendulums.cpp)
target_compile_features(pendulums PRIVATE cxx_std_17)
target_link_libraries(pendulums PRIVATE orderengine::orderengine)

add_executable(population population.c)
target_link_libraries(population PRIVATE orderengine::orderengine m)
