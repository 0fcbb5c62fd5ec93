// Ticks: a plan as a set, and what it does to the folds of the recording's own picture.
#include "graph/core/error.h"
#include "graph/fusion/plan/key_set.h"
#include "graph/view/overlay.h"
#include "graph/view/view.h"
#include "tests/graph/sketch.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include <fmt/format.h>
#include <random>

using namespace fusescope;
using testing::Sketch;

namespace {

std::shared_ptr<const KeyList> keysFrom(std::uint64_t first, std::size_t count) {
    KeyList list;
    for (std::size_t position = 0; position < count; ++position) {
        list.positions[list.byPosition.emplace_back(CandidateKey{first + position})] = position;
    }
    return std::make_shared<const KeyList>(std::move(list));
}

/// A copy for each letter, of four ops that may also read the copy before. `differ` gives each letter its own
/// number, so that the graph itself has the folds that ticking its `x` copies should give.
std::shared_ptr<const Graph> copiesOf(std::string_view letters, unsigned seed, bool differ) {
    Sketch sketch;
    sketch.enter("", "Net");
    std::vector<NodeId> made(4, sketch.input());
    for (std::size_t copy = 0; copy < letters.size(); ++copy) {
        std::mt19937 dice(seed);
        sketch.enter(fmt::format("h.{}", copy));
        made.push_back(sketch.op("mul", {made.back()}, {2, 4}, differ ? letters[copy] : 0));
        for (const char* name : {"add", "sub", "div"}) {
            made.push_back(sketch.op(name, {made.back(), made[made.size() - 2 - (dice() % 3)]}));
        }
        sketch.leave();
    }
    return sketch.finish({made.back()});
}

/// Each letter stands for `length` ops, of which an `x` ticks the first two. So does a `y`, as another
/// fusion.
View viewWithTicks(const std::shared_ptr<const Graph>& graph, std::string_view letters, std::size_t length,
                   const ViewOptions& options) {
    std::vector<Region> regions;
    regions.reserve(letters.size());
    for (std::size_t copy = 0; copy < letters.size(); ++copy) {
        regions.push_back(
            {copy,
             letters[copy] == 'y' ? "other" : "pair",
             {RecordedId(graph->ops()[length * copy]), RecordedId(graph->ops()[(length * copy) + 1])},
             letters[copy] == 'o' ? RegionState::Proposed : RegionState::Fused});
    }
    const RegionPool pool = RegionPool::of(regions);
    const auto same = Renumbering<NodeId>::identity(graph->size());
    Overlay overlay(*graph, pool, same);
    overlay.pick(pool.all());
    return makeView(graph, options, nullptr, &overlay);
}

/// "x3@4" for a chip that is ticked, and stands for three copies from number 4 on.
std::string foldsOf(const View& view) {
    std::string text;
    for (const Mark& mark : view.marks.all) {
        text += fmt::format("{}{}@{} ", mark.region.state == RegionState::Fused ? 'x' : 'o', mark.ids.size(),
                            mark.ids.front());
        CHECK(view.copiesOf(mark.frames.at(0)) == mark.ids.size());
    }
    return text;
}

std::set<std::tuple<NodeId, NodeId, NodeId, std::size_t>> wiresOf(const View& view) {
    std::set<std::tuple<NodeId, NodeId, NodeId, std::size_t>> wires;
    for (const Link& link : view.links) {
        for (const BoxId to : link.to) {
            wires.emplace(view[link.from].node, link.node, view[to].node, view.copiesOf(to));
        }
    }
    return wires;
}

} // namespace

TEST_CASE("a plan is a set of keys, in whichever lists it has chosen") {
    const std::array lists{keysFrom(0, 12), keysFrom(6, 12)};
    std::mt19937 dice(GENERATE(range(0U, 8U)));
    Plan plan;
    std::set<CandidateKey> expected;
    for (int step = 0; step < 200; ++step) {
        const auto& list = lists.at(dice() % 8 == 0 ? 1 : 0);
        const std::size_t position = dice() % 12;
        const bool byPosition = dice() % 2 == 0;
        const bool adds = dice() % 2 == 0;
        const CandidateKey key = byPosition ? list->byPosition[position] : CandidateKey{dice() % 20};
        const Plan before = plan;
        const bool changes = adds ? expected.insert(key).second : expected.erase(key) > 0;
        CHECK((byPosition ? plan.set(list, position, adds)
               : adds     ? plan.insert(key)
                          : plan.erase(key)) == changes);
        CHECK((plan != before) == changes);
        CHECK(plan.keys() == expected);
        CHECK(plan.size() == expected.size());
        CHECK(plan == Plan(expected));
        CHECK(plan.contains(*list, position) == expected.contains(list->byPosition[position]));
    }
    plan.insert(CandidateKey{19});
    CHECK_THROWS_AS(plan.flagsIn(*lists[0]), Error);
    CHECK(Plan{CandidateKey{7}}.flagsIn(*keysFrom(6, 3)) == std::vector{false, true, false});
}

TEST_CASE("ticks cut a fold, and ticks that alternate lengthen its period") {
    const auto folds = [](std::string_view letters) {
        return foldsOf(
            viewWithTicks(copiesOf(letters, 1, false), letters, 4, {.depth = ViewOptions::allDepths}));
    };
    CHECK(folds("oooooooo") == "o8@0 ");
    CHECK(folds("xxxxxxxx") == "x8@0 ");
    CHECK(folds("xxxoxxxx") == "x3@0 o1@3 x4@4 ");
    CHECK(folds("yxxxxyxx") == "x1@0 x4@1 x1@5 x2@6 ");
    CHECK(folds("oooooxxo") == "o5@0 x2@5 o1@7 ");
    CHECK(folds("xoxoxoxox") == "x4@0 o4@1 x1@8 ");
}

TEST_CASE("copies that are ticked differently are wired as copies that really differ") {
    const unsigned seed = GENERATE(range(0U, 27U));
    const std::string letters = GENERATE("ooooxoooo", "ooooxxxxx", "oooxxxooo", "ooooxoxoxoxo");
    const ViewOptions options{.depth = GENERATE(1U, ViewOptions::allDepths)};
    CAPTURE(seed, letters, *options.depth);
    CHECK(wiresOf(viewWithTicks(copiesOf(letters, seed, false), letters, 4, options)) ==
          wiresOf(makeView(copiesOf(letters, seed, true), options)));
}

TEST_CASE("ticks cut a loop of calls of the model") {
    Sketch sketch;
    NodeId x = sketch.input();
    const std::string letters = "ooooxxoo";
    for (std::size_t call = 0; call < letters.size(); ++call) {
        sketch.enter("", "Net");
        x = sketch.op("flip", {sketch.op("cos", {sketch.op("sin", {x})})});
        sketch.leave();
    }
    // The first call is always drawn by itself.
    CHECK(foldsOf(viewWithTicks(sketch.finish({x}), letters, 3, {.depth = ViewOptions::allDepths})) ==
          "o1@0 o3@1 x2@4 o2@6 ");
}
