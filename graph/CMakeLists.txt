fusescope_part(fusescope_core FOLDER graph/core
    SOURCES builder.cpp catalogue.cpp convolution.cpp escapes.cpp files.cpp fsr_format.cpp fsr_reader.cpp
            fsr_writer.cpp graph.cpp text.cpp value.cpp)

fusescope_part(fusescope_analysis FOLDER graph/analysis
    SOURCES aliases.cpp alignment.cpp axes.cpp axis_rules.cpp axis_terms.cpp constants.cpp cost.cpp diff.cpp
            einsum.cpp findings.cpp flops.cpp gaps.cpp memory.cpp passes.cpp repeats.cpp
    USES fusescope_core)

fusescope_part(fusescope_fusion FOLDER graph/fusion
    SOURCES affine.cpp apply.cpp dense.cpp groups.cpp hoist.cpp listing.cpp lowering.cpp matcher.cpp
            norms.cpp pattern.cpp plan.cpp post_ops.cpp proof.cpp quantizer.cpp rewrite.cpp rule.cpp search.cpp stage.cpp turns.cpp weighted.cpp
            rules/add_norm.cpp rules/affine_fold.cpp rules/attention.cpp rules/conv_act.cpp
            rules/conv_add_act.cpp rules/conv_bn.cpp rules/fake_quantize.cpp rules/gelu.cpp rules/group.cpp
            rules/layer_norm.cpp rules/linear_act.cpp rules/linear_bn.cpp rules/matmul_add.cpp
            rules/pad_conv.cpp rules/pointwise.cpp rules/rms_norm.cpp rules/rotary.cpp
            rules/sibling_linear.cpp rules/silu.cpp rules/swiglu.cpp
    USES fusescope_analysis)

fusescope_part(fusescope_view FOLDER graph/view
    SOURCES boxes.cpp colouring.cpp labels.cpp links.cpp marks.cpp op_text.cpp style.cpp style_file.cpp theme.cpp view.cpp
    USES fusescope_fusion OUTSIDE nlohmann/)
target_link_libraries(fusescope_view PRIVATE nlohmann_json::nlohmann_json)

fusescope_part(fusescope_layout FOLDER graph/layout
    SOURCES drawing.cpp engine.cpp ordering.cpp page.cpp picking.cpp placement.cpp ranks.cpp routes.cpp scene.cpp
            text_layout.cpp wiring.cpp
    USES fusescope_view OUTSIDE resources/)

find_package(PkgConfig REQUIRED)
pkg_check_modules(GRAPHVIZ REQUIRED IMPORTED_TARGET libgvc libcgraph)
fusescope_part(fusescope_graphviz FOLDER graph/layout/graphviz
    SOURCES helper.cpp
    USES fusescope_layout OUTSIDE graphviz/)
target_link_libraries(fusescope_graphviz PUBLIC PkgConfig::GRAPHVIZ)
fusescope_program(fusescope-layout fusescope_graphviz)

fusescope_part(fusescope_export FOLDER graph/export
    SOURCES csv.cpp diff_report.cpp dot.cpp fusion_report.cpp json.cpp json_parts.cpp plan_file.cpp report.cpp
            summary.cpp svg.cpp
    USES fusescope_layout OUTSIDE nlohmann/)
target_link_libraries(fusescope_export PRIVATE nlohmann_json::nlohmann_json)
