find_package(Qt6 6.8 REQUIRED COMPONENTS Core Widgets)
set(CMAKE_AUTOMOC ON)

# Links QtCore alone, so the headers of QtGui and QtWidgets are not on its include path.
fusescope_part(fusescope_document FOLDER ui/document
    SOURCES choices.cpp comparing.cpp document.cpp finding.cpp illustrator.cpp index.cpp job.cpp kept_work.cpp
            layout_helper.cpp opening.cpp programs.cpp proving.cpp request.cpp script_scan.cpp source.cpp
            work.cpp worker.cpp
    USES fusescope_export OUTSIDE Q)
target_link_libraries(fusescope_document PUBLIC Qt6::Core)
set_property(SOURCE document/programs.cpp PROPERTY COMPILE_DEFINITIONS FUSESCOPE_PYTHON="${Python_EXECUTABLE}")
set_property(SOURCE document/worker.cpp PROPERTY COMPILE_DEFINITIONS FUSESCOPE_VERSION="${PROJECT_VERSION}")

fusescope_part(fusescope_canvas FOLDER ui/canvas
    SOURCES canvas.cpp canvas_input.cpp exporting.cpp minimap.cpp painter_surface.cpp
    USES fusescope_document OUTSIDE Q)
target_link_libraries(fusescope_canvas PUBLIC Qt6::Widgets)

fusescope_part(fusescope_panels FOLDER ui/panels
    SOURCES candidate_details.cpp change_list.cpp details.cpp fusion_model.cpp fusion_panel.cpp inspector.cpp
            layer_model.cpp layer_panel.cpp memory_plot.cpp sheet.cpp source_code.cpp
    USES fusescope_document OUTSIDE Q)
target_link_libraries(fusescope_panels PUBLIC Qt6::Widgets)

fusescope_part(fusescope_window FOLDER ui/window
    SOURCES actions.cpp appearance.cpp banner.cpp dialogs.cpp edit_menus.cpp export_dialog.cpp
            file_commands.cpp find_bar.cpp fusions_menu.cpp main_window.cpp navigator.cpp recent.cpp
            record_dialog.cpp start_page.cpp view_menu.cpp workspace.cpp
    USES fusescope_canvas fusescope_panels OUTSIDE Q)
