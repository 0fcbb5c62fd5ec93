fusescope_part(fusescope_system FOLDER system)
if(NOT FUSESCOPE_BUILD STREQUAL "app")
    target_compile_definitions(fusescope_system PRIVATE FUSESCOPE_PORTABLE)
endif()
