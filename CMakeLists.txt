cmake_minimum_required(VERSION 3.28)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(fusescope VERSION ${version} LANGUAGES CXX)

# app:      everything, in the conda environment.
# wheel:    what pip installs, which needs neither Qt nor torch.
# recorder: only what includes torch, for the torch at FUSESCOPE_TORCH. The rest comes from the FUSESCOPE_ARCHIVE
#           that one of the other two made. The Python package's _building.py runs this.
set(FUSESCOPE_BUILD app CACHE STRING "app, wheel or recorder")

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
    message(FATAL_ERROR "fusescope needs GCC 12 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                        "Name a newer one in the environment variable CXX.")
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_LIBDIR lib)
# Parsing torch's and Qt's headers, and instantiating templates, cost more than most files' own code. So
# each folder is compiled as one file, and a name in an anonymous namespace must be unique in its folder.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)
# Lets GCC use 1.5 GB before it spends time on collecting garbage.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1500000>)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
add_compile_definitions(FMT_HEADER_ONLY=1)
add_link_options(-pthread) # Before glibc 2.34, threads are a library of their own.
include(cmake/Parts.cmake)

if(FUSESCOPE_BUILD STREQUAL "recorder")
    add_subdirectory(recorder)
    return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
# For a wheel, pip has put these headers among its build requirements.
list(APPEND CMAKE_INCLUDE_PATH ${CMAKE_PREFIX_PATH})
find_path(FMT_INCLUDE_DIR fmt/format.h PATH_SUFFIXES cmeel.prefix/include REQUIRED)
find_path(JSON_INCLUDE_DIR nlohmann/json.hpp PATH_SUFFIXES nlohmann_json/include REQUIRED)
include_directories(SYSTEM ${FMT_INCLUDE_DIR} ${JSON_INCLUDE_DIR})

add_subdirectory(system)
add_subdirectory(graph)
add_subdirectory(launch)
add_subdirectory(command)
if(FUSESCOPE_BUILD STREQUAL "app")
    add_subdirectory(recorder)
    add_subdirectory(ui)
    add_subdirectory(app)
endif()
add_subdirectory(packaging)

# No time is spent in these that a user would notice, and they compile a third faster so.
foreach(part protocol backends lower api launch command document panels window app)
    if(TARGET fusescope_${part})
        target_compile_options(fusescope_${part} PRIVATE -O1)
    endif()
endforeach()

if(FUSESCOPE_BUILD STREQUAL "app")
    enable_testing()
    add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
