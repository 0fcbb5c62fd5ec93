#include "graph/core/error.h"
#include "graph/fusion/plan/abridged.h"
#include "graph/fusion/plan/apply.h"
#include "graph/fusion/plan/search.h"
#include "tests/graph/sketch.h"

#include <catch2/catch_test_macros.hpp>

#include <random>

using namespace fusescope;
using testing::Sketch;

namespace {

using LoopBody = std::function<NodeId(Sketch&, NodeId x, int copy)>;

std::shared_ptr<const Graph> loopOf(int copies, const LoopBody& body) {
    Sketch sketch;
    sketch.enter("", "Net");
    NodeId x = sketch.input();
    for (int copy = 0; copy < copies; ++copy) {
        sketch.enter("cell");
        x = body(sketch, x, copy);
        sketch.leave();
    }
    return sketch.finish({x});
}

/// Seven nodes, with its layer.
NodeId gated(Sketch& sketch, NodeId x, int /*copy*/) {
    return sketch.op("flip", {sketch.op("mul", {x, sketch.op("sigmoid", {x})})});
}

Fusions searchedWhole(const std::shared_ptr<const Graph>& graph) {
    return findFusions(graph, allRules(), {}, [](const Stage&, std::string_view, std::span<const Match>) {});
}

std::optional<Fusions> searchedAbridged(const Graph& graph) {
    const std::optional<Abridgement> abridgement = Abridgement::of(graph, 0);
    return abridgement ? expand(graph, *abridgement, searchedWhole(abridgement->graph)) : std::nullopt;
}

void checkAreSame(const Fusions& found, const Fusions& wanted) {
    const auto fieldsOf = [](const Candidate& each) {
        return std::tuple(static_cast<const Claim&>(each), each.key, each.ops, each.needs, each.neededBy,
                          each.alternatives, each.refusal ? each.refusal->reason : "",
                          each.refusal ? each.refusal->obstacle : NodeId(),
                          each.spelling ? each.spelling->names : SourceEdit().names);
    };
    CHECK(std::ranges::equal(found.candidates, wanted.candidates, {}, fieldsOf, fieldsOf));
    CHECK(found.defaultPlan == wanted.defaultPlan);
    CHECK(found.opsBefore == wanted.opsBefore);
}

} // namespace

TEST_CASE("a stretch ends at a copy that differs in a number, and has no output") {
    const auto graph = loopOf(100, [](Sketch& sketch, NodeId x, int copy) {
        return sketch.op("flip", {sketch.op("mul", {x}, {2, 4}, copy == 40 ? 3 : 2)});
    });
    const std::vector<Stretch> stretches = stretchesOf(*graph, 32);
    REQUIRE(stretches.size() == 2);
    const auto copiesOf = [](const Stretch& stretch) { // The model and its input are nodes 0 and 1.
        return std::pair((stretch.first - 2) / 5, ((stretch.first - 2) / 5) + stretch.count);
    };
    CHECK(stretches[0].period == 5);
    CHECK(copiesOf(stretches[0]).second == 40);
    CHECK(copiesOf(stretches[1]) == std::pair<std::size_t, std::size_t>(41, 99));
}

TEST_CASE("copies are no stretch if something after them reads each") {
    std::vector<NodeId> all;
    const auto graph = loopOf(100, [&](Sketch& sketch, NodeId x, int copy) {
        all.push_back(gated(sketch, x, copy));
        return copy < 99 ? all.back() : sketch.op("stack", all);
    });
    CHECK(stretchesOf(*graph, 32).empty());
}

TEST_CASE("a long loop is searched in a few copies, and each copy gets its candidate") {
    const auto graph = loopOf(4000, gated);
    const Fusions fusions = findFusions(graph, allRules());
    REQUIRE(fusions.abridged);
    CHECK(fusions.abridged->abridgement.graph->ops().size() < 60);
    REQUIRE(fusions.candidates.size() == 4000);
    CHECK(fusions.candidates[2345].ops ==
          std::vector{RecordedId(graph->ops()[3UL * 2345]), RecordedId(graph->ops()[(3UL * 2345) + 1])});
    // The input, and either x with its gate and their product, or only x and its silu. Each has 32 bytes.
    CHECK(fusedPeak(graph, fusions, fusions.defaultPlan) == 3 * 32);
    Plan allButOne = fusions.defaultPlan;
    choose(allButOne, fusions, 2345, false);
    CHECK(fusedPeak(graph, fusions, allButOne) == 4 * 32);
}

TEST_CASE("a candidate that runs through the whole loop is not taken from an abridgement") {
    const auto graph =
        loopOf(8000, [](Sketch& sketch, NodeId x, int) { return sketch.op("cos", {sketch.op("sin", {x})}); });
    CHECK_FALSE(searchedAbridged(*graph));
    const Fusions fusions = findFusions(graph, allRules());
    REQUIRE(fusions.candidates.size() == 1);
    CHECK(fusions.candidates.front().ops.size() == 16000);
}

TEST_CASE("an abridged search finds what the whole one does, or nothing") {
    int abridged = 0;
    for (unsigned seed = 0; seed < 60; ++seed) {
        std::vector<NodeId> made;
        const auto graph = loopOf(90, [&](Sketch& sketch, NodeId x, int copy) {
            std::mt19937 dice(copy == 45 && seed % 3 == 0 ? seed + 1000 : seed);
            for (int step = 0; step < 5; ++step) {
                made.push_back(x);
                const NodeId earlier =
                    made[made.size() - 1 - std::min<std::size_t>(dice() % 7, made.size() - 1)];
                const std::size_t kind = dice() % 5;
                x = kind == 0   ? sketch.op("mul", {x, sketch.op("sigmoid", {x})})
                    : kind == 1 ? sketch.op("add", {x, earlier})
                    : kind == 2 ? sketch.op("sigmoid", {x})
                    : kind == 3 ? sketch.op("mul", {earlier, x})
                                : sketch.op("flip", {sketch.view(x)});
            }
            return x;
        });
        if (const std::optional<Fusions> found = searchedAbridged(*graph)) {
            CAPTURE(seed);
            const Fusions whole = searchedWhole(graph);
            checkAreSame(*found, whole);
            CHECK(fusedPeak(graph, *found, found->defaultPlan) == fusedPeak(graph, whole, whole.defaultPlan));
            ++abridged;
        }
    }
    CHECK(abridged >= 20);
}

TEST_CASE("applying a plan can be stopped") {
    const auto graph = loopOf(100, gated);
    const Fusions fusions = findFusions(graph, allRules());
    std::stop_source source;
    const auto opsAfter = [&] {
        return applyPlan(graph, fusions, fusions.defaultPlan, allRules(), nullptr, Bodies::Empty,
                         source.get_token())
            .graph->ops()
            .size();
    };
    CHECK(opsAfter() == 200);
    source.request_stop();
    CHECK_THROWS_AS(opsAfter(), Stopped);
}
