fusescope_part(fusescope_ops FOLDER graph/ops)
fusescope_part(fusescope_core FOLDER graph/core USES fusescope_ops)
# It runs for every op that is recorded. In a shared library, its calls could otherwise be neither inlined nor direct.
target_compile_options(fusescope_core PRIVATE -fno-semantic-interposition)

fusescope_part(fusescope_analysis FOLDER graph/analysis USES fusescope_core)

fusescope_part(fusescope_backends FOLDER graph/backends USES fusescope_core)
fusescope_part(fusescope_match FOLDER graph/fusion/match USES fusescope_analysis fusescope_backends)
fusescope_part(fusescope_rules FOLDER graph/fusion/rules USES fusescope_match)
fusescope_part(fusescope_plan FOLDER graph/fusion/plan USES fusescope_rules)
# Each file among the rules is one, so nothing else has to list it. See rule_list.cpp.
file(GLOB rules RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/fusion/rules CONFIGURE_DEPENDS fusion/rules/*.cpp)
list(TRANSFORM rules REPLACE "(.*)\\.cpp" "FUSESCOPE_RULE(\\1)")
list(JOIN rules "" rules)
target_compile_definitions(fusescope_plan PRIVATE "FUSESCOPE_RULES=${rules}")

fusescope_part(fusescope_lower FOLDER graph/lower USES fusescope_plan)

fusescope_part(fusescope_view FOLDER graph/view USES fusescope_analysis OUTSIDE nlohmann/)

fusescope_part(fusescope_layout FOLDER graph/layout USES fusescope_view OUTSIDE resources/)

fusescope_part(fusescope_export FOLDER graph/export USES fusescope_layout fusescope_plan OUTSIDE embedded/ nlohmann/)
fusescope_embed(fusescope_export page/*.html pageMarkup)
fusescope_embed(fusescope_export page/*.css pageStyles)
fusescope_embed(fusescope_export page/*.js pageScript)

fusescope_part(fusescope_api FOLDER graph/api USES fusescope_export)

fusescope_part(fusescope_protocol FOLDER graph/protocol USES fusescope_plan OUTSIDE nlohmann/)

# All of the above in one file, for building the recorder against another torch.
add_library(fusescope_graph STATIC)
foreach(part ops core analysis backends match rules plan lower view layout export api protocol)
    target_sources(fusescope_graph PRIVATE $<TARGET_OBJECTS:fusescope_${part}>)
endforeach()
set_target_properties(fusescope_graph PROPERTIES LINKER_LANGUAGE CXX)

if(FUSESCOPE_BUILD STREQUAL "app") # pip has pygraphviz instead.
    find_package(PkgConfig REQUIRED)
    pkg_check_modules(GRAPHVIZ REQUIRED IMPORTED_TARGET libgvc libcgraph)
    fusescope_part(fusescope_graphviz FOLDER graph/layout/graphviz USES fusescope_system OUTSIDE graphviz/)
    target_link_libraries(fusescope_graphviz PUBLIC PkgConfig::GRAPHVIZ)
    fusescope_program(fusescope-layout fusescope_graphviz)
endif()
