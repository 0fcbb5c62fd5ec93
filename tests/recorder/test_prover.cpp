// Verification catches rules that are wrong on purpose, and the replayer frees what it no longer needs.
#include "fusescope/recorder.h"
#include "graph/fusion/match/weighted.h"
#include "graph/lower/from_graph.h"
#include "recorder/replay/delivery.h"
#include "recorder/replay/prover.h"
#include "tests/recorder/catch.h"

#include <ATen/Functions.h>
#include <torch/nn/module.h>

#include <catch2/matchers/catch_matchers_string.hpp>

using namespace fusescope;
using Catch::Matchers::ContainsSubstring;

namespace {

/// A convolution and a batch norm that has never been trained, and so changes next to nothing.
struct Pass {
    Pass() {
        at::manual_seed(0);
        torch::nn::Module model;
        const at::Tensor weight = model.register_buffer("weight", at::randn({4, 4, 3, 3}));
        const at::Tensor mean = model.register_buffer("mean", at::zeros({4}));
        const at::Tensor variance = model.register_buffer("variance", at::ones({4}));
        const at::Tensor x = at::randn({2, 4, 8, 8});
        const auto forward = [&] {
            return c10::IValue(at::batch_norm(at::conv2d(x, weight, {}, 1, at::IntArrayRef{0}), {}, {}, mean,
                                              variance, false, 0.1, 1e-5, false)
                                   .sin());
        };
        graph = readAgain(recordCall(model, {x}, forward, {.kept = kept}).bytes(), {});
    }

    std::shared_ptr<KeptPass> kept = std::make_shared<KeptPass>();
    std::shared_ptr<const Graph> graph;
};

enum class Fault : std::uint8_t { MisplacedEps, DroppedNorm, OnlyEps };

template <Fault fault>
std::optional<Match> foldWrongly(const Context& context, NodeId norm) {
    const Graph& graph = context.graph;
    if (!graph.is(norm, OpKind::BatchNorm)) {
        return std::nullopt;
    }
    Matcher matcher(context, norm);
    const Weighted conv = takeWeighted(graph, matcher, graph.firstOperand(norm)).value();
    Rewrite rewrite(graph);
    const auto unary = [&](OpKind op, NodeId a) { return rewrite.fold(op, {{"self", {a}}}); };
    const auto plusEps = [&](NodeId a) {
        return rewrite.fold(Callee(OpKind::Add).withOverload("Scalar"), {{"self", {a}}, {"other", {1e-5}}});
    };
    const NodeId variance = graph.argument(norm, "running_var").tensor();
    NodeId scale;
    if (fault == Fault::MisplacedEps) {
        scale = unary(OpKind::Reciprocal, plusEps(unary(OpKind::Sqrt, variance)));
    } else if (fault == Fault::OnlyEps) { // Right for a mean of 0, which a fresh batch norm has.
        scale = unary(OpKind::Rsqrt, plusEps(variance));
    }
    rerunScaled(graph, rewrite, conv, scale, {}, matcher.resultType());
    return matcher.accept(std::move(rewrite));
}

Proof proofWith(Finder find) {
    const Pass pass;
    return prove(pass.graph, *pass.kept, {}, {{"fold", "", std::move(find)}}).proof;
}

} // namespace

TEST_CASE("the right fold passes") {
    const Proof proof = proofWith(rulesNamed({"conv-bn"}).front().find);
    CHECK(proof.passed());
    CHECK((proof.plan == Plan{proof.candidates.begin()->first}));
    CHECK(proof.candidates.begin()->second.errorInFloat64.value_or(1) < 1e-14);
}

TEST_CASE("a misplaced eps and a dropped batch norm pass in float32, and are caught in float64") {
    for (const auto wrong : {foldWrongly<Fault::MisplacedEps>, foldWrongly<Fault::DroppedNorm>}) {
        const Proof proof = proofWith(atEachOp(wrong));
        CHECK(proof.candidates.begin()->second.error < 1e-5);
        CHECK_THAT(proof.candidates.begin()->second.note, ContainsSubstring("in float64"));
        CHECK_FALSE(proof.passed());
        CHECK(proof.plan.empty());
    }
}

TEST_CASE("a fold that forgets the mean is caught with perturbed constants") {
    const Proof proof = proofWith(atEachOp(foldWrongly<Fault::OnlyEps>));
    CHECK_THAT(proof.candidates.begin()->second.note, ContainsSubstring("with perturbed constants"));
    CHECK_FALSE(proof.passed());
}

TEST_CASE("the replayer frees a tensor after its last use") {
    const Pass pass;
    const Program listed = programOfPass(Stage::of(pass.graph), pass.kept->aliasOffsets);
    const Executable program(listed, sourcesFor(listed, *pass.kept), *pass.kept);
    const Register convolved = listed.calls.front().results.front().to;
    std::vector<bool> isLive;
    program.run(program.start(), {},
                [&](const Call&, Registers& registers) { isLive.push_back(registers[convolved].defined()); });
    CHECK(isLive == std::vector{true, true, false});
}
