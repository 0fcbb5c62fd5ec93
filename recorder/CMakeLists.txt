# Torch's own CMake package adds global compiler flags and looks for libraries that we do not use.
find_path(TORCH_INCLUDE_DIR ATen/record_function.h REQUIRED)
add_library(fusescope_torch INTERFACE)
target_include_directories(fusescope_torch SYSTEM INTERFACE
    ${TORCH_INCLUDE_DIR} ${TORCH_INCLUDE_DIR}/torch/csrc/api/include)
foreach(name c10 torch_cpu torch_python)
    find_library(TORCH_${name}_LIBRARY ${name} REQUIRED)
endforeach()
target_link_libraries(fusescope_torch INTERFACE ${TORCH_torch_cpu_LIBRARY} ${TORCH_c10_LIBRARY})
# RecordFunction has another layout without NDEBUG, and libtorch is built with it.
add_compile_definitions(NDEBUG)

set(torch_headers ATen/ c10/ caffe2/ torch/)

fusescope_part(fusescope_capture FOLDER recorder/capture USES fusescope_core OUTSIDE ${torch_headers})
target_link_libraries(fusescope_capture PUBLIC fusescope_torch)
# These run for every op. In a shared library, their calls could otherwise be neither inlined nor direct.
foreach(target fusescope_core fusescope_capture)
    target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endforeach()

fusescope_part(fusescope_replay FOLDER recorder/replay USES fusescope_capture fusescope_lower fusescope_protocol OUTSIDE ${torch_headers})

fusescope_part(fusescope_recorder FOLDER recorder/library USES fusescope_capture OUTSIDE ${torch_headers} fusescope/)
target_include_directories(fusescope_recorder PUBLIC include)
add_library(fusescope::recorder ALIAS fusescope_recorder)

# Lets another project use this build through find_package(fusescope).
configure_file(library/fusescopeConfig.cmake ${PROJECT_BINARY_DIR}/lib/cmake/fusescope/fusescopeConfig.cmake COPYONLY)
configure_file(include/fusescope/recorder.h ${PROJECT_BINARY_DIR}/include/fusescope/recorder.h COPYONLY)

fusescope_part(fusescope_models FOLDER recorder/models
    USES fusescope_recorder fusescope_protocol fusescope_analysis OUTSIDE ${torch_headers} fusescope/)
fusescope_part(fusescope_worker FOLDER recorder/worker USES fusescope_models)
fusescope_program(fusescope-worker fusescope_worker)

# The Python package is assembled in build/python from links to its sources and the native module.
set(package ${PROJECT_BINARY_DIR}/python/fusescope)
file(GLOB bindings CONFIGURE_DEPENDS python/native/*.cpp)
Python_add_library(fusescope_native MODULE WITH_SOABI ${bindings})
target_link_libraries(fusescope_native PRIVATE fusescope_api fusescope_models fusescope_replay ${TORCH_torch_python_LIBRARY})
target_link_options(fusescope_native PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(fusescope_native PROPERTIES
    OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} CXX_VISIBILITY_PRESET hidden)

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
file(CONFIGURE OUTPUT ${package}/_build.py CONTENT
     "VERSION = \"${PROJECT_VERSION}\"\nTORCH_VERSION = \"${torch_version}\"\n")
# torch.compile finds the back end by this entry point, which pip makes from pyproject.toml.
file(CONFIGURE OUTPUT ${package}.dist-info/METADATA CONTENT
     "Metadata-Version: 2.1\nName: fusescope\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${package}.dist-info/entry_points.txt CONTENT
     "[torch_dynamo_backends]\nfusescope = fusescope.compiling:backend\n")
