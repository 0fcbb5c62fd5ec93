if(FUSESCOPE_BUILD STREQUAL "recorder")
    find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
    # PyPI's torch has its headers inside it, with pybind11's and fmt's. conda's has them in the environment.
    set(places NO_DEFAULT_PATH PATHS ${FUSESCOPE_TORCH} ${FUSESCOPE_TORCH}/../../../.. /usr PATH_SUFFIXES include lib)
else()
    find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module)
endif()

# Torch's own CMake package adds global compiler flags and looks for libraries that we do not use.
add_library(fusescope_torch INTERFACE)
find_path(TORCH_INCLUDE_DIR torch/csrc/api/include/torch/version.h ${places} REQUIRED)
find_path(PYBIND11_INCLUDE_DIR pybind11/pybind11.h ${places} REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/format.h ${places} REQUIRED)
target_include_directories(fusescope_torch SYSTEM INTERFACE
    ${TORCH_INCLUDE_DIR} ${TORCH_INCLUDE_DIR}/torch/csrc/api/include ${PYBIND11_INCLUDE_DIR} ${FMT_INCLUDE_DIR})
foreach(name c10 torch_cpu torch_python)
    find_library(TORCH_${name}_LIBRARY ${name} ${places} REQUIRED)
endforeach()
target_link_libraries(fusescope_torch INTERFACE ${TORCH_torch_cpu_LIBRARY} ${TORCH_c10_LIBRARY})
# RecordFunction has another layout without NDEBUG, and libtorch is built with it.
add_compile_definitions(NDEBUG)

set(package ${PROJECT_BINARY_DIR}/python/fusescope)
file(GLOB bindings CONFIGURE_DEPENDS python/native/*.cpp)
Python_add_library(fusescope_native MODULE WITH_SOABI ${bindings})
target_link_libraries(fusescope_native PRIVATE fusescope_torch ${TORCH_torch_python_LIBRARY})
target_link_options(fusescope_native PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(fusescope_native PROPERTIES
    OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} CXX_VISIBILITY_PRESET hidden)

if(FUSESCOPE_BUILD STREQUAL "recorder")
    # Somebody waits for this build. So torch's headers are parsed only twice, in two files that take about as long.
    file(GLOB parts capture/*.cpp replay/*.cpp library/*.cpp models/*.cpp)
    set_source_files_properties(${bindings} PROPERTIES UNITY_GROUP bindings)
    set_source_files_properties(${parts} PROPERTIES UNITY_GROUP parts)
    set_target_properties(fusescope_native PROPERTIES UNITY_BUILD_MODE GROUP)
    target_sources(fusescope_native PRIVATE ${parts})
    target_include_directories(fusescope_native PRIVATE ${PROJECT_SOURCE_DIR} include)
    target_compile_options(fusescope_native PRIVATE -O1)
    target_link_libraries(fusescope_native PRIVATE ${FUSESCOPE_ARCHIVE} -s)
    # The app's compiler looks among its own torch's headers before any other system folder.
    set_target_properties(fusescope_torch PROPERTIES INTERFACE_SYSTEM_INCLUDE_DIRECTORIES "")
    return()
endif()

set(torch_headers ATen/ c10/ caffe2/ torch/)

fusescope_part(fusescope_capture FOLDER recorder/capture USES fusescope_core OUTSIDE ${torch_headers})
target_link_libraries(fusescope_capture PUBLIC fusescope_torch)
target_compile_options(fusescope_capture PRIVATE -fno-semantic-interposition) # As for graph/core.

fusescope_part(fusescope_replay FOLDER recorder/replay
    USES fusescope_capture fusescope_lower fusescope_protocol OUTSIDE ${torch_headers} dnnl.hpp)
find_library(ONEDNN_LIBRARY dnnl REQUIRED) # conda's libtorch depends on it.
find_package(OpenMP REQUIRED) # Without it, at::parallel_for runs on one thread.
target_link_libraries(fusescope_replay PRIVATE ${ONEDNN_LIBRARY} OpenMP::OpenMP_CXX)
target_compile_definitions(fusescope_replay PRIVATE FUSESCOPE_HAS_ONEDNN)

fusescope_part(fusescope_recorder FOLDER recorder/library USES fusescope_capture OUTSIDE ${torch_headers} fusescope/)
target_include_directories(fusescope_recorder PUBLIC include)
# GCC sees a fault in c10::ivalue::Future that is not there.
target_compile_options(fusescope_recorder PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

fusescope_part(fusescope_models FOLDER recorder/models
    USES fusescope_recorder fusescope_protocol fusescope_analysis OUTSIDE ${torch_headers} fusescope/)


target_link_libraries(fusescope_native PRIVATE fusescope_api fusescope_models fusescope_replay)
foreach(part replay recorder models)
    target_compile_options(fusescope_${part} PRIVATE -O1)
endforeach()

fusescope_part(fusescope_worker FOLDER recorder/worker USES fusescope_models)
fusescope_program(fusescope-worker fusescope_worker)

# Lets another project use this build through find_package(fusescope).
add_library(fusescope::recorder ALIAS fusescope_recorder)
configure_file(library/fusescopeConfig.cmake ${PROJECT_BINARY_DIR}/lib/cmake/fusescope/fusescopeConfig.cmake COPYONLY)
configure_file(include/fusescope/recorder.h ${PROJECT_BINARY_DIR}/include/fusescope/recorder.h COPYONLY)

# The Python package is assembled in build/python from links to its sources and the native module.
set(source_package ${CMAKE_CURRENT_SOURCE_DIR}/python/fusescope)
file(GLOB entries RELATIVE ${source_package} CONFIGURE_DEPENDS ${source_package}/*)
list(REMOVE_ITEM entries __pycache__)
file(GLOB old_links ${package}/*)
foreach(link IN LISTS old_links)
    if(IS_SYMLINK ${link})
        file(REMOVE ${link})
    endif()
endforeach()
file(MAKE_DIRECTORY ${package})
foreach(entry IN LISTS entries)
    file(CREATE_LINK ${source_package}/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(STRINGS ${TORCH_INCLUDE_DIR}/torch/headeronly/version.h parts REGEX "define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM parts REPLACE "[^0-9]" "")
list(JOIN parts . torch_version)
set(FUSESCOPE_TORCH_VERSION ${torch_version} CACHE INTERNAL "")
cmake_path(GET Python_EXECUTABLE PARENT_PATH tools)
fusescope_describe(${package}/_build.py SOURCES ${PROJECT_SOURCE_DIR} ARCHIVE ../../lib PROGRAMS ../../bin TOOLS ${tools})
# torch.compile finds the back end by this entry point, which pip makes from pyproject.toml.
file(CONFIGURE OUTPUT ${package}.dist-info/METADATA CONTENT
     "Metadata-Version: 2.1\nName: fusescope\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${package}.dist-info/entry_points.txt CONTENT
     "[torch_dynamo_backends]\nfusescope = fusescope.compiling:backend\n")
