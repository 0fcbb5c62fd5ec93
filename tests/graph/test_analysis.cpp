#include "graph/analysis/axes.h"
#include "graph/analysis/constants.h"
#include "graph/analysis/cost.h"
#include "graph/analysis/flops.h"
#include "graph/export/summary.h"
#include "tests/graph/sketch.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

using namespace fusescope;
using Catch::Matchers::ContainsSubstring;
using testing::Sketch;

TEST_CASE("spellings of an op share a meaning") {
    CHECK(meaningOf("aten::_convolution").name == meaningOf("aten::conv2d").name);
    CHECK(meaningOf("aten::relu_").name == "relu");
    CHECK(meaningOf("aten::__iand__").name == "bitwise_and");
    CHECK(meaningOf("mine::relu").category == Category::Other);
}

TEST_CASE("a constant has no path from an input, of any kind but order") {
    Sketch sketch;
    const NodeId varying = sketch.op("sin", {sketch.input()});
    const NodeId fixed = sketch.op("sin", {sketch.parameter("w")});
    const NodeId ordered = sketch.op("cos", {fixed});
    const NodeId suspect = sketch.op("cos", {fixed});
    sketch.edge(varying, ordered, EdgeKind::Order);
    sketch.edge(varying, suspect, EdgeKind::Escape);
    const auto graph = sketch.finish({});
    const Constants constants(*graph, Aliases(*graph));
    CHECK_FALSE(constants.isConstant(varying));
    CHECK(constants.isConstant(ordered));
    CHECK_FALSE(constants.isConstant(suspect));
}

TEST_CASE("a layer's FLOPs are the sum of those inside, and an unknown op has none") {
    Sketch sketch;
    sketch.enter("");
    const NodeId x = sketch.op("linear", {sketch.input("x", {5, 4}), sketch.parameter("w", {3, 4})}, {5, 3});
    const auto graph = sketch.finish({sketch.op("unheard_of", {sketch.op("relu", {x})})});
    CHECK(Costs(*graph).total.flops == 2 * 5 * 3 * 4);
    CHECK(flopsOf(*graph, graph->ops()[1]) == 0);
    CHECK_FALSE(flopsOf(*graph, graph->ops()[2]));
}

TEST_CASE("bytes follow the dtype") {
    CHECK(byteCount({{2, 3}, {}, "bfloat16"}) == 12);
    CHECK(byteCount({{2, 3}, {}, "bool"}) == 6);
    CHECK(byteCount({{2, 3}, {}, "float8_e4m3fn"}) == 6);
    CHECK(byteCount({{}, {}, "complex128"}) == 16);
}

TEST_CASE("the axes of inputs are named by order or by name") {
    Sketch sketch;
    const NodeId image = sketch.input("image", {2, 3, 8, 9});
    const NodeId ids = sketch.input("ids", {2, 7});
    const auto graph = sketch.finish({});
    CHECK(nameAxes(*graph, "ids=batch\nbatch,...,width") ==
          AxisNames{{image, {"batch", "", "", "width"}}, {ids, {"batch", ""}}});
    CHECK_THROWS_WITH(nameAxes(*graph, "_,n\n_,n"),
                      ContainsSubstring("3 at axis 1 of 'image', and 7 at axis 1 of 'ids'"));
    CHECK_THROWS_WITH(nameAxes(*graph, "ids=a,b,c"), ContainsSubstring("more axes"));
    CHECK_THROWS_WITH(nameAxes(*graph, "mask=a"), ContainsSubstring("image, ids"));
}

TEST_CASE("a summary gives no fused peak while the fusions are unknown") {
    testing::Sketch sketch;
    const auto graph = sketch.finish({sketch.op("sin", {sketch.input()})});
    const auto textFor = [&](std::optional<double> peak) {
        return writeToString([&](Output& out) { Summary(*graph, peak, {}).writeText(out); });
    };
    CHECK(textFor(48).find("64 B of activations, at sin; 48 B once fused") != std::string::npos);
    CHECK(textFor(std::nullopt).find("fused") == std::string::npos);
}
