// resnet18 has 20 convolutions, each with a batch norm. A ReLU follows 9 of them, and a residual sum 8.
#include "graph/fusion/plan/apply.h"
#include "graph/fusion/plan/search.h"
#include "graph/lower/from_graph.h"
#include "graph/lower/lowering.h"
#include "tests/graph/fixtures.h"
#include "tests/graph/sketch.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <algorithm>

using namespace fusescope;
using namespace fusescope::testing;
using Catch::Matchers::ContainsSubstring;

namespace {

Program fusedProgram(const std::shared_ptr<const Graph>& graph) {
    const Fusions fusions = findFusions(graph, allRules());
    return programOfPass(applyPlan(graph, fusions, fusions.defaultPlan), {});
}

std::ptrdiff_t callsOf(const Program& program, OpKind kind) {
    return std::ranges::count(program.calls, kind, [](const Call& call) { return call.meaning().kind; });
}

/// Every register is filled once, before it is read. Of the setup, only folded results reach the calls.
void checkWellFormed(const Program& program) {
    std::set<Register> given(program.sources.begin(), program.sources.end());
    for (std::size_t index = 0; index < program.registers.size(); ++index) {
        if (program.registers[index].literal) {
            given.emplace(index);
        }
    }
    std::set<Register> filled;
    for (const std::vector<Call>* calls : {&program.setup, &program.calls}) {
        filled = given;
        for (const Call& call : *calls) {
            call.forEachOperand([&](Register operand) { CHECK(filled.contains(operand)); });
            for (const Call::Result& result : call.results) {
                CHECK(filled.insert(result.to).second);
                if (call.folded) {
                    given.insert(result.to);
                }
            }
        }
    }
    CHECK(std::ranges::all_of(program.outputs, [&](Register output) { return filled.contains(output); }));
}

} // namespace

TEST_CASE("every lowering of a fused pass is well formed") {
    using enum Lowering::Kernels;
    const Program program = fusedProgram(fixture(GENERATE("format-1.fsr", "format-2.fsr")));
    const Program lowered =
        lower(program, {GENERATE(Fused, Unfused, Portable), GENERATE(false, true),
                        std::vector(program.outputs.size(), Lowering::Output::Contiguous)});
    checkWellFormed(lowered);
    CHECK(std::ranges::none_of(lowered.calls, &Call::folded));
}

TEST_CASE("a kernel that cannot be saved is split in the program that is timed too") {
    const Program lowered = lower(fusedProgram(resnet18()), {});
    CHECK(callsOf(lowered, OpKind::BatchNorm) == 0);
    CHECK(callsOf(lowered, OpKind::OneDnnConvAdd) == 0);
    CHECK(callsOf(lowered, OpKind::OneDnnConv) == 9);
    CHECK(callsOf(lowered, OpKind::Conv) == 20 - 9);
    CHECK(callsOf(lowered, OpKind::Add) == 8);
    CHECK(callsOf(lowered, OpKind::Relu) == 8);
    CHECK_THAT(lowered.passes.back().effect,
               ContainsSubstring("9 fused kernels in oneDNN, and 8 fusions as separate ops in aten"));
}

TEST_CASE("a module has each convolution, with its sum and its ReLU, in one packed call") {
    const Program program = fusedProgram(resnet18());
    Lowering lowering{
        .channelsLast = true, .outputs = {Lowering::Output::Contiguous}, .target = Lowering::Target::Module};
    const Program lowered = lower(program, lowering);
    checkWellFormed(lowered);
    CHECK(std::ranges::count_if(lowered.calls, &Call::packs) == 20 + 1);
    CHECK(callsOf(lowered, OpKind::OneDnnConvAdd) == 8);
    CHECK(callsOf(lowered, OpKind::Add) + callsOf(lowered, OpKind::Relu) == 0);

    lowering.slower = {std::ranges::find(lowered.calls, OpKind::OneDnnLinear, [](const Call& call) {
                           return call.meaning().kind;
                       })->work};
    CHECK(callsOf(lower(program, lowering), OpKind::Linear) == 1);
    lowering.target = Lowering::Target::File;
    CHECK(std::ranges::none_of(lower(program, lowering).calls, &Call::packs));
}

TEST_CASE("a GELU that is slower in the kernel runs after it, and the weight is still packed") {
    GraphBuilder builder;
    const TypeId type = builder.add(TensorType{{8, 8}, {8, 1}});
    const auto run = [&](Schema schema, std::vector<Value> arguments, std::size_t storage) {
        const NodeId op = builder.beginOp(
            {}, {.schema = builder.add(std::move(schema)), .arguments = std::move(arguments)});
        return builder.endOp(op, Outcome::Returned, 0, {{.type = type, .storage = StorageId(storage)}});
    };
    const NodeId x = builder.addTensor({}, {type, StorageId(0), Origin::Input});
    const NodeId weight = builder.addTensor(
        {},
        {.type = type, .storage = StorageId(1), .origin = Origin::Parameter, .extras = Tensor::Extras{"w"}});
    const NodeId product = run({"aten::linear", "", {"input", "weight", "bias"}}, {{x}, {weight}, {}}, 2);
    builder.info().inputs = {{x, "x"}};
    builder.info().outputs = {
        {run({"aten::gelu", "", {"self", "approximate"}}, {{product}, {std::string("tanh")}}, 3), "y"}};
    const Program program = fusedProgram(std::make_shared<const Graph>(std::move(builder).finish()));

    Lowering lowering{.outputs = {Lowering::Output::Any}, .target = Lowering::Target::Module};
    const Program together = lower(program, lowering);
    REQUIRE(together.calls.size() == 1);
    lowering.slower = {together.calls.front().work};
    const Program apart = lower(program, lowering);
    checkWellFormed(apart);
    REQUIRE(callsOf(apart, OpKind::Gelu) == 1);
    CHECK(*apart.calls.back().argument("approximate").as<std::string>() == "tanh");
    CHECK(apart.calls.front().packs);
}

TEST_CASE("the portable back end leaves only aten ops") {
    const Program lowered = lower(fusedProgram(resnet18()), {.kernels = Lowering::Kernels::Portable});
    CHECK(callsOf(lowered, OpKind::Conv) == 20);
    CHECK(callsOf(lowered, OpKind::Relu) == 9 + 8);
    CHECK_THAT(programText(lowered), !ContainsSubstring("::"));
}

TEST_CASE("channels-last is a pass that is reported, and ends before the head") {
    const Program lowered = lower(fusedProgram(resnet18()), {.channelsLast = true});
    CHECK(callsOf(lowered, OpKind::Clone) == 1);
    CHECK_THAT(std::ranges::find(lowered.passes, "layout", &PassReport::pass)->effect,
               ContainsSubstring("through 20 convolutions, and copies 1 image back"));
}

TEST_CASE("what only an unused output needs is left out") {
    Sketch sketch;
    const NodeId shared = sketch.op("sin", {sketch.input()});
    const auto graph = sketch.finish({sketch.op("cos", {shared}), sketch.op("tan", {shared})});
    using enum Lowering::Output;
    CHECK(programText(lower(programOfPass(Stage::of(graph), {}), {.outputs = {Unused, Any}})) ==
          "%1 = sin(%0)\n%3 = tan(%1)\nreturn None, %3\n");
}
