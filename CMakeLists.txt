cmake_minimum_required(VERSION 3.28)
project(fusescope VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)

find_package(nlohmann_json 3.12 REQUIRED)
find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module)
include(cmake/Parts.cmake)

add_subdirectory(graph)
add_subdirectory(recorder)
add_subdirectory(ui)
add_subdirectory(app)

enable_testing()
add_subdirectory(tests EXCLUDE_FROM_ALL)
