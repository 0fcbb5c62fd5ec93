fusescope_part(fusescope_command FOLDER command USES fusescope_launch)
target_compile_definitions(fusescope_command PRIVATE FUSESCOPE_VERSION="${PROJECT_VERSION}")
