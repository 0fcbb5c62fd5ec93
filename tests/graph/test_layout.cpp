#include "graph/export/svg.h"
#include "tests/graph/geometry_checks.h"
#include "tests/graph/sketch.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_container_properties.hpp>

#include <fmt/format.h>

using namespace fusescope;
using Catch::Matchers::IsEmpty;
using testing::faultsOf;
using testing::Sketch;

namespace {

constexpr std::uint32_t allDepths = ViewOptions::allDepths;

Scene sceneOf(const std::shared_ptr<const Graph>& graph, const ViewOptions& options) {
    PlainEngine engine;
    LayoutCache cache;
    return layOut(makeView(graph, options), engine, cache);
}

std::shared_ptr<const Graph> tower(int blocks) {
    Sketch sketch;
    sketch.enter("");
    NodeId x = sketch.input();
    const NodeId mask = sketch.input("mask");
    for (int i = 0; i < blocks; ++i) {
        sketch.enter(fmt::format("h.{:03}", i));
        x = sketch.op("add", {x, sketch.op("mul", {sketch.op("sin", {x}), mask})});
        sketch.leave();
    }
    return sketch.finish({x});
}

std::size_t segmentCount(const Scene& scene) {
    std::size_t count = 0;
    for (const auto& [box, frame] : scene.frames) {
        for (const ScopeLayout::Route& route : frame.layout->routes) {
            count += route.path.size();
        }
    }
    return count;
}

} // namespace

TEST_CASE("random graphs are drawn without faults, at every depth and with every switch") {
    const unsigned seed = GENERATE(range(0U, 64U));
    const ViewOptions options{.depth = GENERATE(0U, 1U, 2U, 3U, allDepths),
                              .fold = (seed & 1U) != 0,
                              .hideViews = (seed & 2U) != 0,
                              .tensorNodes = (seed & 4U) != 0,
                              .sideways = (seed & 8U) != 0};
    CAPTURE(seed, *options.depth);
    CHECK_THAT(faultsOf(sceneOf(Sketch::random(seed, 50), options)), IsEmpty());
}

TEST_CASE("the same graph gives the same bytes") {
    const auto svg = [] {
        return writeToString([](Output& out) {
            writeSvg(out, {sceneOf(Sketch::random(1, 80), {.depth = allDepths}), Theme::light()});
        });
    };
    const std::string first = svg();
    CHECK(first == svg());
}

TEST_CASE("the main path is straight, whatever runs beside it") {
    const Scene scene = sceneOf(tower(8), {.depth = allDepths, .fold = false});
    std::set<long> columns;
    for (const BoxId id : scene.view.ids()) {
        if (scene.view[id].kind == BoxKind::Op) {
            columns.insert(std::lround(scene.rect(id).centre().x));
        }
    }
    CHECK(columns.size() == 1);
    CHECK_THAT(faultsOf(scene), IsEmpty());
}

TEST_CASE("identical blocks are laid out once, and opening one redoes only it and the frames around it") {
    const auto graph = tower(50);
    PlainEngine engine;
    LayoutCache cache;
    layOut(makeView(graph, {.depth = 1, .fold = false}), engine, cache);
    CHECK(cache.size() == 2); // The canvas and the model.
    layOut(makeView(graph, {.depth = 1, .opened = {{{"h.007", 0}, true}}, .fold = false}), engine, cache);
    CHECK(cache.size() == 2 + 3);
    layOut(makeView(graph, {.depth = allDepths, .fold = false}), engine, cache);
    CHECK(cache.size() == 2 + 3 + 2);
}

TEST_CASE("a 700-way stack is collected in one lane") {
    Sketch sketch;
    std::vector<NodeId> steps{sketch.op("sin", {sketch.input()})};
    while (steps.size() < 700) {
        steps.push_back(sketch.op("sin", {steps.back()}));
    }
    const Scene scene = sceneOf(sketch.finish({sketch.op("stack", steps)}), {.fold = false});
    CHECK(scene.bounds().width < 400);
    CHECK(segmentCount(scene) < 20 * steps.size());
    CHECK_THAT(faultsOf(scene), IsEmpty());
}

TEST_CASE("an engine that fails costs a plainer layout, and is reported") {
    struct Broken : Engine {
        std::optional<std::vector<double>> place(const LayeredGraph& /*graph*/) override {
            return std::nullopt;
        }
    } engine;
    LayoutCache cache;
    const Scene scene = layOut(makeView(tower(2), {.depth = allDepths}), engine, cache);
    CHECK(scene.fallbacks > 0);
    CHECK_THAT(faultsOf(scene), IsEmpty());
}

TEST_CASE("a graph without ops is drawn") {
    Sketch sketch;
    const Scene scene = sceneOf(sketch.finish({sketch.input()}), {});
    CHECK(scene.view.links.size() == 1);
    CHECK_THAT(faultsOf(scene), IsEmpty());
    CHECK(sceneOf(Sketch().finish({}), {}).bounds().width > 0);
}
