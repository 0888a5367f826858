find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

pybind11_add_module(_native NO_EXTRAS ensemble.cpp gpu.cpp influence.cpp inputs.cpp module.cpp queries.cpp state.cpp
  support.cpp training.cpp)
# Nearly all of it is pybind11's glue, which more optimisation makes no faster.
add_library(binding_options INTERFACE)
target_compile_options(binding_options INTERFACE $<$<CONFIG:Release>:-O1>)
target_link_libraries(_native PRIVATE orderengine orderengine_options binding_options)
set_target_properties(_native PROPERTIES INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/lib)

install(TARGETS _native DESTINATION .)
