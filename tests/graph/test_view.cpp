#include "graph/view/labels.h"
#include "tests/graph/sketch.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include <algorithm>
#include <fmt/format.h>
#include <functional>
#include <set>

using namespace fusescope;
using testing::Sketch;

namespace {

constexpr std::uint32_t all = ViewOptions::allDepths;

std::vector<std::string> titles(const View& view) {
    std::vector<std::string> result;
    for (const BoxId id : view.ids() | std::views::drop(1)) {
        const Label label = labelOf(view, id);
        result.push_back(label.title.left + label.count);
    }
    return result;
}

using Block = std::function<NodeId(Sketch&, NodeId x, int index)>;

std::shared_ptr<const Graph> stackOf(int count, const Block& block) {
    Sketch sketch;
    sketch.enter("", "Net");
    NodeId x = sketch.input();
    for (int i = 0; i < count; ++i) {
        sketch.enter(fmt::format("h.{}", i));
        x = block(sketch, x, i);
        sketch.leave();
    }
    return sketch.finish({x});
}

NodeId residual(Sketch& sketch, NodeId x, int /*index*/) {
    return sketch.op("add", {x, sketch.op("mul", {x, sketch.parameter("w")})});
}

} // namespace

TEST_CASE("depth 0 is the model as one box, and 1 its children") {
    const auto graph = stackOf(2, residual);
    CHECK(titles(makeView(graph, {.depth = 0})) == std::vector<std::string>{"Net", "x", "output"});
    CHECK(titles(makeView(graph, {.depth = 1, .fold = false})) ==
          std::vector<std::string>{"Net", "h.0", "h.1", "x", "output"});
}

TEST_CASE("a tensor enters a closed layer once") {
    const View view = makeView(stackOf(1, residual), {.depth = 1});
    REQUIRE(view.links.size() == 2);
    CHECK(view.links[0].to.size() == 1);
}

TEST_CASE("a layer with one op is one box") {
    const View view =
        makeView(stackOf(1, [](Sketch& s, NodeId x, int) { return s.op("relu", {x}); }), {.depth = all});
    CHECK(titles(view) == std::vector<std::string>{"relu", "x", "output"});
}

TEST_CASE("identical blocks fold into one, and keep their ends") {
    const View view = makeView(stackOf(12, residual), {.depth = all});
    CHECK(titles(view) == std::vector<std::string>{"Net", "h.0–11×12", "mul", "add", "x", "output"});
    CHECK(view.links.size() == 3);
}

TEST_CASE("blocks that differ in an argument, a shape or their wiring do not fold") {
    const std::vector<Block> blocks{
        [](Sketch& s, NodeId x, int i) { return s.op("add", {x, s.op("mul", {x}, {2, 4}, i)}); },
        [](Sketch& s, NodeId x, int i) { return s.op("add", {x, s.op("mul", {x}, {2, i})}); },
        [](Sketch& s, NodeId x, int i) {
            const NodeId y = s.op("sin", {x});
            return s.op("sub", i == 0 ? std::vector{x, y} : std::vector{y, x});
        },
    };
    for (const Block& block : blocks) {
        CHECK(titles(makeView(stackOf(2, block), {.depth = 1})) ==
              std::vector<std::string>{"Net", "h.0", "h.1", "x", "output"});
    }
}

TEST_CASE("an unrolled loop folds") {
    Sketch sketch;
    NodeId x = sketch.input();
    for (int i = 0; i < 600; ++i) {
        x = sketch.op("tanh", {sketch.op("mul", {sketch.op("mul", {x})})});
    }
    const View view = makeView(sketch.finish({x}), {});
    CHECK(titles(view) == std::vector<std::string>{"loop×600", "mul", "mul", "tanh", "x", "output"});
    CHECK(view.links.size() == 4);
}

TEST_CASE("hidden views leave their readers linked") {
    Sketch sketch;
    const NodeId x = sketch.op("sin", {sketch.input()});
    const View view =
        makeView(sketch.finish({sketch.op("cos", {sketch.view(sketch.view(x))})}), {.hideViews = true});
    CHECK(titles(view) == std::vector<std::string>{"sin", "cos", "x", "output"});
    CHECK(std::ranges::count_if(view.links, [](const Link& link) {
              return link.from == BoxId(1) && link.to == std::vector{BoxId(2)};
          }) == 1);
}

TEST_CASE("one layer can be shown by itself") {
    const View view = makeView(stackOf(3, residual), {.depth = all, .only = "h.1"});
    CHECK(titles(view) == std::vector<std::string>{"h.1", "mul", "add", "input", "output"});
}

TEST_CASE("the links are exactly the recording's edges, lifted to what is visible") {
    const auto graph = Sketch::random(GENERATE(range(0U, 40U)), 60);
    const View view = makeView(graph, {.depth = GENERATE(0U, 1U, 2U, 4U, all), .fold = false});
    using Drawn = std::tuple<BoxId, NodeId, EdgeKind, BoxId>;
    std::set<Drawn> expected;
    for (const Edge& edge : graph->edges()) {
        const BoxId from = view.boxOf(edge.from);
        if (graph->isOp(edge.to) && graph->kind(edge.from) != NodeKind::Param &&
            from != view.boxOf(edge.to)) {
            expected.emplace(from, edge.from, edge.kind, view.boxOf(edge.to));
        }
    }
    for (const BoxId id : view.ids()) {
        if (view[id].kind == BoxKind::Output) {
            expected.emplace(view.boxOf(view[id].node), view[id].node, EdgeKind::Data, id);
        }
    }
    std::vector<Drawn> drawn;
    for (const Link& link : view.links) {
        for (const BoxId to : link.to) {
            drawn.emplace_back(link.from, link.node, link.kind, to);
        }
    }
    std::ranges::sort(drawn);
    CHECK(std::ranges::equal(drawn, expected));
}

TEST_CASE("a folded copy's own wires are drawn, though the others lack them") {
    Sketch sketch;
    sketch.enter("", "Net");
    NodeId x = sketch.input();
    const NodeId early = sketch.op("rand_like", {x});
    NodeId late;
    for (int copy = 0; copy < 20; ++copy) {
        sketch.enter(fmt::format("h.{}", copy));
        const NodeId inner = sketch.op("sin", {x});
        x = sketch.op("cos", {inner});
        late = copy == 13 ? x : late;
        sketch.leave();
    }
    sketch.edge(early, late, EdgeKind::Order);
    const auto graph = sketch.finish({x});
    const View view = makeView(graph, {.depth = GENERATE(1U, all)});
    REQUIRE(view.copiesOf(view.boxOf(late)) == 20);
    const auto order = std::ranges::find(view.links, EdgeKind::Order, &Link::kind);
    REQUIRE(order != view.links.end());
    CHECK(order->from == view.boxOf(early));
    CHECK(order->to == std::vector{view.boxOf(late)});
}

TEST_CASE("a layer's box is its frame, the box that hides it, or that of the copy that it is folded onto") {
    const auto graph = stackOf(3, residual);
    std::vector<NodeId> layers;
    std::ranges::copy_if(graph->ids(), std::back_inserter(layers),
                         [&](NodeId id) { return graph->isLayer(id); });
    const auto nodesShown = [&](const ViewOptions& options) {
        const View view = makeView(graph, options);
        std::vector<NodeId> nodes(layers.size());
        std::ranges::transform(layers, nodes.begin(), [&](NodeId layer) {
            return view.boxOf(layer) ? view[view.boxOf(layer)].node : NodeId();
        });
        return nodes;
    };
    CHECK(nodesShown({.depth = 0}) == std::vector(4, layers[0]));
    CHECK(nodesShown({.depth = all, .fold = false}) == layers);
    CHECK(nodesShown({.depth = GENERATE(1U, all)}) ==
          std::vector{layers[0], layers[1], layers[1], layers[1]});
    CHECK(nodesShown({.depth = all, .only = "h.1"}) == std::vector{NodeId(), NodeId(), layers[2], NodeId()});
}

TEST_CASE("a copy whose view cannot be hidden is not folded onto one whose view is") {
    NodeId previous;
    const auto graph = stackOf(6, [&](Sketch& sketch, NodeId x, int index) {
        const NodeId viewed = sketch.view(x);
        const NodeId y = sketch.op("cos", {sketch.op("sin", {viewed})});
        if (index > 0) {
            sketch.edge(previous, viewed, EdgeKind::Escape);
        }
        return previous = y;
    });
    CHECK(
        titles(makeView(graph, {.depth = all, .hideViews = true})) ==
        std::vector<std::string>{"Net", "h.0", "sin", "cos", "h.1–5×5", "view", "sin", "cos", "x", "output"});
}
