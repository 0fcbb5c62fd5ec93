find_package(Qt6 6.8 REQUIRED COMPONENTS Widgets)

fusescope_part(fusescope_app FOLDER app USES fusescope_window fusescope_command OUTSIDE Q)
fusescope_program(fusescope fusescope_app)
qt_add_resources(fusescope icon PREFIX / BASE ../resources FILES ../resources/icon.svg)
# The app runs the Python package. Saying so also makes Ninja start that slow file early, and not last.
add_dependencies(fusescope_app fusescope_native)
