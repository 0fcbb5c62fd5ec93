# find_package(fusescope) gives fusescope::recorder, which brings libtorch with it.
if(TARGET fusescope::recorder)
    return()
endif()

block()
    cmake_path(SET prefix NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../..")
    find_path(FUSESCOPE_TORCH_INCLUDE_DIR ATen/record_function.h HINTS "${prefix}/include" REQUIRED)
    set(libraries)
    foreach(name fusescope_recorder fusescope_capture fusescope_core fusescope_ops torch_cpu c10)
        find_library(FUSESCOPE_${name}_LIBRARY ${name} HINTS "${prefix}/lib" REQUIRED)
        list(APPEND libraries "${FUSESCOPE_${name}_LIBRARY}")
    endforeach()
    # A system compiler's own libstdc++ may be older than the one that libtorch was built with.
    cmake_path(REPLACE_FILENAME FUSESCOPE_torch_cpu_LIBRARY libstdc++.so.6 OUTPUT_VARIABLE runtime)
    if(EXISTS "${runtime}")
        list(APPEND libraries "${runtime}")
    endif()

    add_library(fusescope::recorder INTERFACE IMPORTED)
    target_compile_features(fusescope::recorder INTERFACE cxx_std_20)
    target_include_directories(fusescope::recorder INTERFACE
        "${prefix}/include" "${FUSESCOPE_TORCH_INCLUDE_DIR}" "${FUSESCOPE_TORCH_INCLUDE_DIR}/torch/csrc/api/include")
    target_link_libraries(fusescope::recorder INTERFACE ${libraries})
endblock()
