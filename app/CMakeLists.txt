find_package(CLI11 2.7 REQUIRED)
find_package(Qt6 6.8 REQUIRED COMPONENTS Widgets)

fusescope_part(fusescope_app FOLDER app USES fusescope_window OUTSIDE Q CLI/)
target_link_libraries(fusescope_app PRIVATE CLI11::CLI11)
target_compile_definitions(fusescope_app PRIVATE FUSESCOPE_VERSION="${PROJECT_VERSION}")
fusescope_program(fusescope fusescope_app)
qt_add_resources(fusescope icon PREFIX / BASE ../resources FILES ../resources/icon.svg)
# The app runs the Python package. Saying so also makes Ninja start that slow file early, and not last.
add_dependencies(fusescope_app fusescope_native)
