find_package(Qt6 6.8 REQUIRED COMPONENTS Core Widgets)
set(CMAKE_AUTOMOC ON)
set(CMAKE_AUTOGEN_ORIGIN_DEPENDS OFF) # moc needs no library to be built first.

# Links QtCore alone, so the headers of QtGui and QtWidgets are not on its include path.
fusescope_part(fusescope_document FOLDER ui/document USES fusescope_launch OUTSIDE Q embedded/ nlohmann/)
fusescope_embed(fusescope_document list_models.py listModels)
fusescope_embed(fusescope_document scan_script.py scanScript)
target_link_libraries(fusescope_document PUBLIC Qt6::Core)

fusescope_part(fusescope_canvas FOLDER ui/canvas USES fusescope_document OUTSIDE Q)
target_link_libraries(fusescope_canvas PUBLIC Qt6::Widgets)

fusescope_part(fusescope_panels FOLDER ui/panels USES fusescope_document OUTSIDE Q)
target_link_libraries(fusescope_panels PUBLIC Qt6::Widgets)

fusescope_part(fusescope_window FOLDER ui/window USES fusescope_canvas fusescope_panels OUTSIDE Q)
file(GLOB manual CONFIGURE_DEPENDS ../docs/*.md ../docs/images/*)
qt_add_resources(fusescope_window manual PREFIX /manual BASE ../docs FILES ${manual})
target_compile_definitions(fusescope_window PRIVATE FUSESCOPE_VERSION="${PROJECT_VERSION}")
