find_package(Catch2 3.16 REQUIRED)
find_package(Qt6 6.8 REQUIRED COMPONENTS Test)
include(Catch)
add_compile_options(-O0) # Tests spend their time in the product.

function(fusescope_tests name)
    cmake_parse_arguments(TESTS "" "" "SOURCES;USES" ${ARGN})
    add_executable(${name} ${TESTS_SOURCES})
    target_link_libraries(${name} PRIVATE ${TESTS_USES})
    target_compile_definitions(${name} PRIVATE FUSESCOPE_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
    catch_discover_tests(${name} DISCOVERY_MODE PRE_TEST)
    add_dependencies(everything ${name})
endfunction()

# The product and its tests.
add_custom_target(everything)
add_dependencies(everything fusescope fusescope-layout fusescope-worker fusescope_native fusescope_graph fusescope_headless)

file(GLOB graph_tests CONFIGURE_DEPENDS graph/*.cpp)
fusescope_tests(graph-tests SOURCES ${graph_tests}
    USES fusescope_export fusescope_lower fusescope_protocol Catch2::Catch2WithMain)

fusescope_tests(recorder-tests
    SOURCES recorder/test_library.cpp recorder/test_op_table.cpp recorder/test_prover.cpp recorder/test_footprint.cpp
        recorder/test_weak_table.cpp
    USES fusescope::recorder fusescope_replay Catch2::Catch2WithMain)

fusescope_tests(ui-tests
    SOURCES graph/geometry_checks.cpp graph/sketch.cpp ui/main.cpp ui/test_document.cpp ui/test_explaining.cpp
            ui/test_fusing.cpp ui/test_keeping.cpp ui/test_record_dialog.cpp ui/test_window.cpp ui/user.cpp
    USES fusescope_window Catch2::Catch2 Qt6::Test)

add_executable(ui-bench bench/frames.cpp)
target_link_libraries(ui-bench PRIVATE fusescope_window)
# The linker keeps the first copy of each template, so unoptimised ones would slow the product that is timed.
target_compile_options(ui-bench PRIVATE -O2)
add_dependencies(everything ui-bench)

# Only clang can link the fuzzer. Other builds compile its file, so that it is linted.
add_library(fuzz-target OBJECT fuzz/parsers.cpp)
target_link_libraries(fuzz-target PUBLIC fusescope_launch)
target_compile_definitions(fuzz-target PRIVATE FUSESCOPE_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
add_dependencies(everything fuzz-target)
if(FUSESCOPE_FUZZ)
    add_executable(fuzz-parsers graph/exercise.cpp)
    target_link_libraries(fuzz-parsers PRIVATE fuzz-target -fsanitize=fuzzer)
endif()
