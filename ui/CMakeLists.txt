find_package(Qt6 6.8 REQUIRED COMPONENTS Core Widgets)
set(CMAKE_AUTOMOC ON)

# Links QtCore alone, so the headers of QtGui and QtWidgets are not on its include path.
fusescope_part(fusescope_document FOLDER ui/document
    SOURCES document.cpp illustrator.cpp job.cpp layout_helper.cpp opening.cpp programs.cpp request.cpp
            source.cpp worker.cpp
    USES fusescope_export OUTSIDE Q)
target_link_libraries(fusescope_document PUBLIC Qt6::Core)
set_property(SOURCE document/programs.cpp PROPERTY COMPILE_DEFINITIONS FUSESCOPE_PYTHON="${Python_EXECUTABLE}")

fusescope_part(fusescope_canvas FOLDER ui/canvas
    SOURCES canvas.cpp exporting.cpp painter_surface.cpp
    USES fusescope_document OUTSIDE Q)
target_link_libraries(fusescope_canvas PUBLIC Qt6::Widgets)

fusescope_part(fusescope_panels FOLDER ui/panels
    SOURCES details.cpp fusion_model.cpp fusion_panel.cpp inspector.cpp layer_model.cpp
    USES fusescope_document OUTSIDE Q)
target_link_libraries(fusescope_panels PUBLIC Qt6::Widgets)

fusescope_part(fusescope_window FOLDER ui/window
    SOURCES banner.cpp main_window.cpp navigator.cpp record_dialog.cpp start_page.cpp view_controls.cpp
    USES fusescope_canvas fusescope_panels OUTSIDE Q)
