#include "graph/analysis/cost.h"
#include "graph/core/error.h"
#include "graph/core/text.h"
#include "graph/fusion/match/matcher.h"
#include "graph/fusion/plan/apply.h"
#include "graph/fusion/plan/groups.h"
#include "graph/fusion/plan/plan_regions.h"
#include "graph/fusion/plan/proof.h"
#include "graph/fusion/plan/rewriter.h"
#include "tests/graph/fixtures.h"
#include "tests/graph/sketch.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <algorithm>
#include <random>

using namespace fusescope;
using namespace fusescope::testing;
using Catch::Matchers::ContainsSubstring;

namespace {

/// `blocks` layers that each compute x * sigmoid(x), after `extra` ops that no rule wants.
std::shared_ptr<const Graph> gates(int blocks, const Shape& shape = {2, 4}, int extra = 0) {
    Sketch sketch;
    NodeId x = sketch.input("x", shape);
    for (int i = 0; i < extra; ++i) {
        x = sketch.op("flip", {x}, shape);
    }
    for (int i = 0; i < blocks; ++i) {
        sketch.enter("gate" + std::to_string(i));
        const NodeId gate = sketch.op("sigmoid", {x}, shape);
        x = sketch.op("mul", i % 2 == 0 ? std::vector{x, gate} : std::vector{gate, x}, shape);
        sketch.leave();
    }
    return sketch.finish({x});
}

std::size_t firstOf(const Fusions& fusions, std::string_view rule) {
    return static_cast<std::size_t>(std::ranges::find(fusions.candidates, rule, &Candidate::rule) -
                                    fusions.candidates.begin());
}

std::optional<Match> rewriteSigmoidAsItself(const Context& context, NodeId op) {
    if (!context.graph.is(op, OpKind::Sigmoid)) {
        return std::nullopt;
    }
    const Matcher matcher(context, op);
    Rewrite rewrite(context.graph);
    rewrite.rerun(op, {}, matcher.resultType());
    return matcher.accept(std::move(rewrite));
}

} // namespace

TEST_CASE("the released rules keep their order, which gives candidates their ids") {
    const std::vector<std::string> released =
        split("pad-conv conv-bn gelu silu layer-norm rms-norm attention matmul-add linear-bn fake-quantize "
              "affine-fold conv-act conv-add-act linear-act sibling-linear add-norm swiglu rotary pointwise",
              ' ');
    std::vector<std::string> names;
    for (const Rule& rule : rulesNamed(released)) {
        names.emplace_back(rule.name);
    }
    CHECK(names == released);
    for (const Rule& rule : allRules()) {
        for (const auto& others : {rule.after, rule.before}) {
            CHECK_NOTHROW(rulesNamed({others.begin(), others.end()}));
        }
    }
}

TEST_CASE("a pattern matches either order of operands, and saves its intermediate's write and read") {
    const Fusions fusions = findFusions(gates(2), rulesNamed({"silu"}));
    REQUIRE(fusions.candidates.size() == 2);
    for (const Candidate& candidate : fusions.candidates) {
        CHECK_FALSE(candidate.refusal);
        CHECK(candidate.opsRemoved == 1);
        CHECK(candidate.bytesSaved == sizeof(float) * 2 * 4 * 2);
    }
    CHECK(fusions.opsAfter(fusions.defaultPlan) == 2);
    CHECK(fusions.unsettled.empty());
}

TEST_CASE("a refusal names the other reader of an intermediate") {
    Sketch sketch;
    const NodeId x = sketch.input();
    const NodeId gate = sketch.op("sigmoid", {x});
    const NodeId other = sketch.op("flip", {gate});
    const auto graph = sketch.finish({sketch.op("mul", {x, gate}), other});
    const Fusions fusions = findFusions(graph, rulesNamed({"silu"}));
    REQUIRE(fusions.candidates.size() == 1);
    CHECK(fusions.candidates[0].refusal.value().obstacle == graph->tensor(other).producer);
    CHECK(fusions.defaultPlan.empty());
    CHECK_THAT(regionsOf(*graph, fusions, {}, {}).at(0).story, ContainsSubstring("also read by flip"));
}

TEST_CASE("a key follows its candidate to other sizes, other node ids and other lists") {
    const Fusions small = findFusions(gates(2), rulesNamed({"silu"}));
    const auto graph = gates(3, {8, 16}, 5);
    const Fusions large = findFusions(graph, allRules());
    const CandidateKey second = small.candidates.at(1).key;
    CHECK(parseKey(keyText(second)) == second);
    CHECK(small.candidates[0].key != second);

    const Stage fused = applyPlan(graph, large, {second});
    const auto isSilu = [&](NodeId op) { return fused.graph->is(op, OpKind::Silu); };
    REQUIRE(std::ranges::count_if(fused.graph->ops(), isSilu) == 1);
    CHECK(fused.graph->name(fused.graph->parent(*std::ranges::find_if(fused.graph->ops(), isSilu))) ==
          "gate1");
    CHECK_THROWS_AS(parseKey("3"), UsageError);
}

TEST_CASE("a choice that is not applied is an error") {
    const auto graph = resnet18();
    const Fusions fusions = findFusions(graph, allRules());
    const auto keyAt = [&](std::size_t index) { return fusions.candidates.at(index).key; };
    CHECK_THROWS_WITH(applyPlan(graph, fusions, {CandidateKey{1}}), ContainsSubstring("does not have"));
    // Without the batch norm folded away, the ReLU does not follow the convolution.
    CHECK_THROWS_WITH(applyPlan(graph, fusions, {keyAt(firstOf(fusions, "conv-act"))}),
                      ContainsSubstring("conv-act that ends with relu"));

    const auto contested = std::ranges::find_if(
        fusions.candidates, [](const Candidate& each) { return !each.alternatives.empty(); });
    REQUIRE(contested != fusions.candidates.end());
    Plan both = fusions.defaultPlan;
    both.insert(contested->key);
    both.insert(keyAt(contested->alternatives.front()));
    CHECK_THROWS_WITH(applyPlan(graph, fusions, both), ContainsSubstring("cannot be applied"));
}

TEST_CASE("any plan made by choosing applies whole, and leaves the ops that it claims") {
    const auto graph = fixture(GENERATE("format-1.fsr", "format-2.fsr"));
    Fusions fusions = findFusions(graph, allRules());
    std::mt19937 dice(GENERATE(range(0U, 10U)));
    const auto ops = std::span(graph->ops()).subspan(dice() % (graph->ops().size() - 3), 3);
    setGroups(fusions, graph, {groupOf(*graph, ops)});
    Plan plan;
    for (int step = 0; step < 40; ++step) {
        choose(plan, fusions, dice() % fusions.candidates.size(), dice() % 4 != 0);
    }
    CHECK(runningOpCount(*applyPlan(graph, fusions, plan).graph) == fusions.opsAfter(plan));
}

TEST_CASE("rewriting says when it does not settle") {
    const Fusions fusions = findFusions(gates(1), {{"restless", "", atEachOp(rewriteSigmoidAsItself)}});
    CHECK(fusions.unsettled == std::vector<std::string>{"restless"});
}

TEST_CASE("what a rule throws is a fault, and not the lack of a match") {
    const auto faulty = [](const Context& context, NodeId op) -> std::optional<Match> {
        return Matcher(context, context.graph.op(op).arguments.at(7).tensor()).refuse({});
    };
    CHECK_THROWS_AS(findFusions(gates(1), {{"faulty", "", atEachOp(faulty)}}), std::out_of_range);
}

TEST_CASE("a rule that threads share finds each match once and in order") {
    const auto graph = gates(25'001, {2, 4}, 1);
    const Context context(*graph);
    const std::vector<Match> matches = atEachOp(rewriteSigmoidAsItself)(context, graph->ops());
    std::vector<std::size_t> positions;
    std::vector<std::size_t> odd;
    for (const Match& match : matches) {
        positions.push_back(graph->positionOf(match.ops.back()));
        odd.push_back((2 * odd.size()) + 1);
    }
    CHECK(matches.size() == 25'001);
    CHECK(std::ranges::equal(positions, odd));
}

TEST_CASE("a rewrite leaves a stage whole if anything still holds its graph") {
    const auto rewritten = [](Stage stage) {
        const Context context(*stage.graph);
        const std::vector<Match> matches =
            atEachOp(rewriteSigmoidAsItself)(context, std::span(stage.graph->ops()).first(1));
        return applyMatches(std::move(stage), "again", matches);
    };
    const auto operandCounts = [](const Graph& graph) {
        std::vector<std::size_t> counts;
        for (const NodeId op : graph.ops()) {
            counts.push_back(graph.op(op).arguments.size());
        }
        return counts;
    };
    const std::vector<std::size_t> expected{1, 2, 1, 2};
    Stage first = rewritten(Stage::of(gates(2)));
    const std::shared_ptr<const Graph> held = first.graph;
    const Stage third = rewritten(rewritten(std::move(first)));
    CHECK(operandCounts(*held) == expected);
    CHECK(operandCounts(*third.graph) == expected);
}

TEST_CASE("groups are no rule, come last, and keep their keys among other groups") {
    const auto graph = gates(3);
    CHECK(std::ranges::count(allRules(), groupLabel, &Rule::name) == 0);
    CHECK(rulesNamed({"group"}).empty());
    CHECK(rulesNamed(filterFor({})).empty());

    Fusions fusions = findFusions(graph, rulesNamed({"silu"}));
    const Plan silus = fusions.defaultPlan;
    const Group first = groupOf(*graph, std::span(graph->ops()).first(2), "first");
    const Group last = groupOf(*graph, std::span(graph->ops()).last(2), "last");
    setGroups(fusions, graph, {first, last});
    const CandidateKey key = fusions.candidates.back().key;
    CHECK(fusions.chosenIn(fusions.defaultPlan) == std::vector<std::size_t>{1, 3, 4});

    setGroups(fusions, graph, {last});
    CHECK(fusions.firstGroup() == 3);
    CHECK(fusions.candidates.back().key == key);
    setGroups(fusions, graph, {});
    CHECK((fusions.defaultPlan == silus));
}

TEST_CASE("a timing is the median and the quartiles of each round's own ratio") {
    // The ratios are 2, 1, 4, 0.5 and 3. The ratio of the medians would be 3.
    const Timing timing = Timing::of({{2, 10, 8, 1, 6}, {1, 10, 2, 2, 2}, {2, 5, 8, 2, 6}});
    CHECK(std::tuple(timing.before, timing.after) == std::tuple(6, 2));
    CHECK(std::tuple(timing.low, timing.speedup, timing.high) == std::tuple(1, 2, 3));
    CHECK(timing.control == 1);
    CHECK_FALSE(timing.helps());
    CHECK_FALSE(Timing::of({{2}, {1}}).control);
}

TEST_CASE("keeping only what is faster keeps that, what it needs, and nothing else") {
    const Fusions fusions = findFusions(resnet18(), allRules());
    Proof proof{.plan = fusions.defaultPlan};
    for (const CandidateKey key : proof.plan.keys()) {
        proof.candidates[key].timing = Timing::of({{1, 1, 1}, {0.5, 1, 2}});
    }
    CHECK(fasterPart(fusions, proof).empty());
    const std::size_t stem = firstOf(fusions, "conv-act");
    proof.candidates.at(fusions.candidates[stem].key).timing = Timing::of({{2}, {1}});
    CHECK(fusions.chosenIn(fasterPart(fusions, proof)) == std::vector{firstOf(fusions, "conv-bn"), stem});
}

TEST_CASE("a region that is legal only once another has moved a reader away stays blocked") {
    Sketch sketch;
    const NodeId shared = sketch.op("sin", {sketch.input()});
    const NodeId early = sketch.op("cos", {shared});
    const NodeId total = sketch.op("sum", {shared}, {});
    const auto graph = sketch.finish({total, sketch.op("exp", {early})});
    const Fusions fusions = findFusions(graph, allRules());
    REQUIRE(fusions.candidates.size() == 2);
    CHECK_THAT(fusions.candidates[0].refusal.value_or(Refusal()).reason,
               ContainsSubstring("also read by cos"));
    CHECK(fusions.defaultPlan == Plan{fusions.candidates[1].key});
}

TEST_CASE("each legal candidate can be applied with only those that it needs") {
    std::mt19937 dice(GENERATE(range(0U, 60U)));
    Sketch sketch;
    std::vector<NodeId> made{sketch.input()};
    const auto recent = [&] {
        return made[made.size() - 1 - (dice() % std::min<std::size_t>(made.size(), 4))];
    };
    for (int step = 0; step < 30; ++step) {
        const std::string name = std::array{"sigmoid", "sin", "flip", "mul", "mul", "add"}.at(dice() % 6);
        made.push_back(sketch.op(name, name == "mul" || name == "add" ? std::vector{recent(), recent()}
                                                                      : std::vector{recent()}));
    }
    const auto graph = sketch.finish({made.back()});
    const Fusions fusions = findFusions(graph, allRules());
    for (std::size_t candidate = 0; candidate < fusions.candidates.size(); ++candidate) {
        Plan plan;
        choose(plan, fusions, candidate, true);
        CHECK(runningOpCount(*applyPlan(graph, fusions, plan).graph) == fusions.opsAfter(plan));
    }
}
