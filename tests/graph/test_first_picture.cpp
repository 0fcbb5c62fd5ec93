#include "graph/layout/first_picture.h"
#include "graph/layout/page.h"
#include "tests/graph/geometry_checks.h"
#include "tests/graph/sketch.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_container_properties.hpp>
#include <cmath>

using namespace fusescope;

namespace {

Scene firstSceneOf(unsigned seed, ViewOptions options) {
    const auto graph = testing::Sketch::random(seed, 70);
    PlainEngine engine;
    LayoutCache cache;
    const auto draw = [&](const ViewOptions& tried) { return layOut(makeView(graph, tried), engine, cache); };
    chooseLayers(*graph, options, draw).applyTo(options);
    return draw(options);
}

/// Notes where each piece of a wire begins and ends.
class WireEnds : public Surface {
public:
    void beginGroup(const std::function<Group()>& describe) override {
        isWire_ = describe().kind.starts_with("edge");
    }
    void endGroup() override { isWire_ = false; }
    void rect(const Rect& /*rect*/, double /*radius*/, std::optional<Colour> /*fill*/,
              std::optional<Stroke> /*stroke*/) override {}
    void triangle(const std::array<Point, 3>& /*corners*/, Colour /*fill*/) override {}
    void text(const TextRun& /*run*/, Point /*origin*/, Colour /*colour*/) override {}
    void path(const Path& path, Point origin, const Stroke& /*stroke*/) override {
        for (std::size_t i = 0; isWire_ && i < path.size(); ++i) {
            if (path[i].kind == Segment::Kind::Move) {
                starts_.push_back(path[i].to + origin);
            } else if (i + 1 == path.size() || path[i + 1].kind == Segment::Kind::Move) {
                ends_.push_back(path[i].to + origin);
            }
        }
    }

    /// How many end where none goes on.
    [[nodiscard]] std::size_t loose() const {
        return static_cast<std::size_t>(std::ranges::count_if(ends_, [&](Point end) {
            return std::ranges::none_of(
                starts_, [&](Point start) { return std::hypot(start.x - end.x, start.y - end.y) < 0.1; });
        }));
    }

private:
    bool isWire_ = false;
    std::vector<Point> starts_;
    std::vector<Point> ends_;
};

} // namespace

TEST_CASE("a first picture has no faults, and a box for every op, with its cards open or closed") {
    const unsigned seed = GENERATE(range(0U, 96U));
    const Scene scene = firstSceneOf(
        seed, {.opensCards = (seed & 1U) != 0, .fold = (seed & 2U) != 0, .sideways = (seed & 4U) != 0});
    CAPTURE(seed);
    CHECK_THAT(testing::faultsOf(scene), Catch::Matchers::IsEmpty());
    CHECK(std::ranges::all_of(scene.view.graph->ops(), [&](NodeId op) {
        const BoxId box = scene.view.boxOf(op);
        return box && !scene.view[box].isFrame();
    }));
    for (const auto& [link, tag] : scene.tags) {
        CHECK(std::ranges::none_of(scene.view.ids(), [&](BoxId box) {
            return !scene.view[box].isFrame() && scene.rect(box).intersects(tag.bounds);
        }));
    }
}

TEST_CASE("columns cut no box, and break no wire") {
    const unsigned seed = GENERATE(range(0U, 48U));
    const bool sideways = (seed & 1U) != 0;
    const Scene scene = firstSceneOf(seed, {.depth = 3, .sideways = sideways});
    const auto looseEnds = [&](const Columns& columns) {
        WireEnds ends;
        columns.draw(scene, Theme::light(), ends, 1);
        return ends.loose();
    };
    for (const Columns& way : Columns::waysToCut(scene, 4)) {
        CAPTURE(seed, way.count());
        CHECK(looseEnds(way) == looseEnds(Columns(scene)));
        for (const Columns::Cut& cut : way.cuts()) {
            CHECK(std::ranges::all_of(cut.frames, [&](BoxId box) { return scene.view[box].isFrame(); }));
        }
    }
}
