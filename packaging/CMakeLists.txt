# What `cmake --install` puts into a conda environment, or into a wheel.
fusescope_part(fusescope_headless FOLDER packaging/headless USES fusescope_command)

if(FUSESCOPE_BUILD STREQUAL "wheel")
    set(package fusescope)
    set(kit fusescope/_kit)
    fusescope_program(fusescope-headless fusescope_headless)
    if(FUSESCOPE_STANDALONE) # For machines whose own C++ library is older than the compiler's.
        target_link_options(fusescope-headless PRIVATE -static-libstdc++ -static-libgcc)
    else()
        set(compiler ${CMAKE_CXX_COMPILER})
    endif()
    install(TARGETS fusescope-headless fusescope_graph DESTINATION ${kit})
    install(FILES fusescope_command.py DESTINATION .)
    fusescope_describe(${CMAKE_CURRENT_BINARY_DIR}/_build.py SOURCES _kit ARCHIVE _kit COMPILER "${compiler}")
else()
    set(package lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages/fusescope)
    set(kit share/fusescope)
    set(programs fusescope fusescope-layout fusescope-worker)
    set_target_properties(${programs} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
    install(TARGETS ${programs} fusescope_recorder fusescope_capture fusescope_core fusescope_ops fusescope_graph)
    install(DIRECTORY ../recorder/include/ TYPE INCLUDE)
    install(FILES ../recorder/library/fusescopeConfig.cmake DESTINATION lib/cmake/fusescope)

    set_target_properties(fusescope_native PROPERTIES INSTALL_RPATH "$ORIGIN/../../..")
    install(TARGETS fusescope_native DESTINATION ${package})
    install(DIRECTORY ${PROJECT_BINARY_DIR}/python/fusescope.dist-info/ DESTINATION ${package}-${PROJECT_VERSION}.dist-info)
    fusescope_describe(${CMAKE_CURRENT_BINARY_DIR}/_build.py
        SOURCES ../../../../${kit} ARCHIVE ../../.. PROGRAMS ../../../../bin TOOLS ../../../../bin)

    install(FILES ../resources/fusescope.desktop DESTINATION share/applications)
    install(FILES ../resources/fusescope.xml DESTINATION share/mime/packages)
    install(FILES ../resources/icon.svg DESTINATION share/icons/hicolor/scalable/apps RENAME fusescope.svg)
    install(DIRECTORY ../docs DESTINATION ${kit})
    install(FILES ../LICENSE ../README.md DESTINATION ${kit})
endif()

install(DIRECTORY ../recorder/python/fusescope/ DESTINATION ${package} PATTERN __pycache__ EXCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_build.py DESTINATION ${package})
# What the recorder is built from, for another torch.
install(FILES ../CMakeLists.txt ../pyproject.toml DESTINATION ${kit})
install(DIRECTORY ../cmake DESTINATION ${kit})
install(DIRECTORY ../graph DESTINATION ${kit} FILES_MATCHING PATTERN *.h PATTERN *.inc)
install(DIRECTORY ../recorder DESTINATION ${kit} REGEX "/python/fusescope$" EXCLUDE)
# PyPI's torch includes these from a header that the recorder needs, and does not ship them.
install(DIRECTORY ${JSON_INCLUDE_DIR}/nlohmann DESTINATION ${kit}/recorder/include)
