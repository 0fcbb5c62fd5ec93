fusescope_part(fusescope_launch FOLDER launch USES fusescope_api fusescope_protocol fusescope_system OUTSIDE embedded/)
fusescope_embed(fusescope_launch start_worker.py startWorker)
target_compile_definitions(fusescope_launch PRIVATE FUSESCOPE_PYTHON="$<$<STREQUAL:${FUSESCOPE_BUILD},app>:${Python_EXECUTABLE}>"
    FUSESCOPE_SITE="lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages")
