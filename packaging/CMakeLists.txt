# What `cmake --install` puts into a conda environment.
set(programs fusescope fusescope-layout fusescope-worker)
set_target_properties(${programs} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS ${programs} fusescope_recorder fusescope_capture fusescope_core fusescope_ops)
install(DIRECTORY ../recorder/include/ TYPE INCLUDE)
install(FILES ../recorder/library/fusescopeConfig.cmake DESTINATION lib/cmake/fusescope)

set(package lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages/fusescope)
set_target_properties(fusescope_native PROPERTIES INSTALL_RPATH "$ORIGIN/../../..")
install(TARGETS fusescope_native DESTINATION ${package})
install(DIRECTORY ../recorder/python/fusescope/ DESTINATION ${package} PATTERN __pycache__ EXCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/python/fusescope/_build.py DESTINATION ${package})
install(DIRECTORY ${PROJECT_BINARY_DIR}/python/fusescope.dist-info/ DESTINATION ${package}-${PROJECT_VERSION}.dist-info)

install(FILES ../resources/fusescope.desktop DESTINATION share/applications)
install(FILES ../resources/icon.svg DESTINATION share/icons/hicolor/scalable/apps RENAME fusescope.svg)

# So that the app can name a folder to pip install for another torch.
install(FILES ../LICENSE ../README.md ../pyproject.toml ../setup.py DESTINATION share/fusescope)
install(DIRECTORY ../docs ../graph ../recorder ../resources DESTINATION share/fusescope PATTERN __pycache__ EXCLUDE)
install(DIRECTORY shims DESTINATION share/fusescope/packaging)
