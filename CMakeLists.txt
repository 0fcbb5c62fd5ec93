cmake_minimum_required(VERSION 3.28)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(fusescope VERSION ${version} LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_LIBDIR lib)
# Parsing torch's and Qt's headers, and instantiating std::format, cost more than most files' own code. So
# each folder is compiled as one file, and a name in an anonymous namespace must be unique in its folder.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)
# Lets GCC use 1.5 GB before it spends time on collecting garbage.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1500000>)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)

find_package(nlohmann_json 3.12 REQUIRED)
find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module)
include(cmake/Parts.cmake)

add_subdirectory(graph)
add_subdirectory(recorder)
add_subdirectory(ui)
add_subdirectory(app)
add_subdirectory(packaging)

# No time is spent in these that a user would notice, and they compile a third faster so.
foreach(part protocol backends lower api recorder models replay document panels window app)
    target_compile_options(fusescope_${part} PRIVATE -O1)
endforeach()

enable_testing()
add_subdirectory(tests EXCLUDE_FROM_ALL)
