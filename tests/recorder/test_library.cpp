#include "fusescope/recorder.h"
#include "graph/core/fsr_reader.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "tests/recorder/catch.h"

#include <torch/csrc/jit/api/module.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/sgd.h>

using fusescope::Graph;
using fusescope::NodeId;
using Texts = std::vector<std::string>;

namespace {

Graph graphOf(const fusescope::Recording& recording) {
    return fusescope::readRecording(recording.bytes(), "test.fsr");
}

Texts places(const Graph& graph) {
    Texts result;
    for (const NodeId op : graph.ops()) {
        const NodeId layer = graph.parent(op);
        result.push_back(fusescope::join({std::string(fusescope::shortName(graph.name(op))),
                                          graph.name(layer), std::to_string(graph.layer(layer).call),
                                          std::string(viaName(graph.layer(layer).via))},
                                         " "));
    }
    return result;
}

struct Gate : torch::nn::Module {
    at::Tensor forward(const at::Tensor& x) {
        const fusescope::LayerScope layer(*this);
        return x.sigmoid();
    }
};

struct Net : torch::nn::Module {
    at::Tensor forward(const at::Tensor& x, bool exact) {
        const fusescope::LayerScope layer(*this);
        if (exact) {
            return fusescope::call(gate, gate->forward(fusescope::call(linear, x)));
        }
        return linear(linear(x)).relu();
    }

    torch::nn::Linear linear = register_module("linear", torch::nn::Linear(4, 4));
    std::shared_ptr<Gate> gate = register_module("gate", std::make_shared<Gate>());
};

} // namespace

TEST_CASE("a scope or a call wrapper gives exact layers, and both together give one") {
    Net net;
    const Graph graph = graphOf(fusescope::record(net, at::ones({2, 4}), true));
    CHECK(places(graph) ==
          Texts{"t linear 0 call", "addmm linear 0 call", "sigmoid gate 0 call", "sigmoid gate 1 call"});
    CHECK(graph.depth(graph.ops().back()) == 2);
    CHECK(graph.module(graph.parent(graph.ops().front())).type == "Linear");
}

TEST_CASE("unchanged code gets inferred layers") {
    const auto net = std::make_shared<Net>();
    CHECK(places(graphOf(fusescope::record(net, at::ones({2, 4}), false))) ==
          Texts{"t linear 0 inferred", "addmm linear 0 inferred", "t linear 1 inferred",
                "addmm linear 1 inferred", "relu  0 call"});
}

TEST_CASE("a layer is inferred from its own bias, and the parts of one weight are one call") {
    struct Borrowing : torch::nn::Module {
        at::Tensor forward(const at::Tensor& x) {
            const at::Tensor memory = second(first(x.squeeze(1))).unsqueeze(1);
            return std::get<0>(attention(std::get<0>(attention(x, memory, memory)), memory, memory));
        }
        torch::nn::Linear first = register_module("first", torch::nn::Linear(4, 4));
        torch::nn::Linear second = register_module("second", torch::nn::Linear(4, 4));
        torch::nn::MultiheadAttention attention =
            register_module("attention", torch::nn::MultiheadAttention(4, 2));
    } net;
    net.second->weight = net.first->weight;
    const Graph graph = graphOf(fusescope::record(net, at::ones({3, 1, 4})));
    Texts products = places(graph);
    std::erase_if(products, [](const std::string& op) {
        return !op.starts_with("addmm") && !op.starts_with("softmax");
    });
    CHECK(products == Texts{"addmm first 0 inferred", "addmm second 0 inferred",
                            "softmax attention 0 inferred", "softmax attention 1 inferred"});
}

TEST_CASE("recording leaves a module's statistics as they were") {
    torch::nn::BatchNorm1d norm(4);
    const Graph graph = graphOf(fusescope::record(norm, at::ones({3, 4})));
    CHECK(graph.argument(graph.ops().back(), "running_mean").written);
    CHECK(norm->running_mean.equal(at::zeros({4})));
}

TEST_CASE("a module that throws is recorded up to the failing op") {
    Net net;
    const fusescope::Recording recording = fusescope::record(net, at::ones({2, 5}), true);
    const Graph graph = graphOf(recording);
    CHECK(recording.error().find("cannot be multiplied") != std::string::npos);
    REQUIRE(graph.info().failure);
    CHECK(graph.name(graph.info().failure->node) == "aten::addmm");
}

TEST_CASE("a TorchScript module is recorded without being changed") {
    torch::jit::Module inner("Inner");
    inner.define("def forward(self, x):\n    return x.sin()\n");
    torch::jit::Module outer("Outer");
    outer.register_module("inner", inner);
    outer.define("def forward(self, x):\n    return self.inner.forward(self.inner.forward(x)) * 2.5\n");
    const std::string before = outer.get_method("forward").graph()->toString();
    CHECK(places(graphOf(fusescope::record(outer, {at::ones({2})}))) ==
          Texts{"sin inner 0 call", "sin inner 1 call", "mul  0 call"});
    CHECK(outer.get_method("forward").graph()->toString() == before);
}

TEST_CASE("a Recorder's step takes a closure") {
    torch::nn::Linear model(4, 2);
    torch::optim::SGD optimizer(model->parameters(), 0.1);
    fusescope::Recorder recorder(*model, {.backward = true});
    recorder.step(optimizer, [&] {
        const at::Tensor loss = recorder.forward(model, at::ones({3, 4})).sum();
        loss.backward();
        return loss;
    });
    const Graph graph = graphOf(recorder.finish());
    CHECK(graph.op(graph.ops().front()).phase == fusescope::Phase::Forward);
    CHECK(graph.op(graph.ops().back()).phase == fusescope::Phase::Optimizer);
}

TEST_CASE("a Recorder keeps a step's backward pass and its optimizer") {
    using fusescope::Phase;
    torch::nn::Linear model(4, 2);
    torch::optim::SGD optimizer(model->parameters(), torch::optim::SGDOptions(0.1).momentum(0.9));
    fusescope::Recorder recorder(*model, {.backward = true});
    recorder.forward(model, at::ones({3, 4})).tanh().sum().backward();
    recorder.step(optimizer);
    const Graph graph = graphOf(recorder.finish());

    std::map<std::string, Phase> phases;
    for (const NodeId op : graph.ops()) {
        phases[graph.name(op)] = graph.op(op).phase;
        if (graph.name(op) == "aten::mm") {
            CHECK(graph.name(graph.op(op).forward) == "aten::addmm");
        }
    }
    CHECK(phases.at("aten::addmm") == Phase::Forward);
    CHECK(phases.at("aten::tanh_backward") == Phase::Backward);
    CHECK(phases.at("aten::add_") == Phase::Optimizer);

    std::map<fusescope::Use, std::uint64_t> bytes;
    for (const fusescope::Lifetime& life : graph.info().lifetimes->storages) {
        bytes[life.use] += life.bytes;
    }
    constexpr std::uint64_t weights = ((4 * 2) + 2) * sizeof(float);
    CHECK(bytes[fusescope::Use::Gradient] == weights);
    CHECK(bytes[fusescope::Use::OptimizerState] == weights);
}

TEST_CASE("recording a backward pass leaves no gradient behind") {
    torch::nn::Linear model(4, 2);
    const at::Tensor x = at::ones({3, 4});
    const Graph graph =
        graphOf(fusescope::recordCall(*model, {x}, [&] { return model(x); }, {.backward = true}));
    CHECK(graph.isTrainingStep());
    CHECK_FALSE(model->weight.grad().defined());
}

TEST_CASE("a Recorder takes the gradients of an earlier step for no inputs") {
    torch::nn::Linear model(4, 2);
    torch::optim::SGD optimizer(model->parameters(), torch::optim::SGDOptions(0.1));
    const at::Tensor x = at::ones({3, 4});
    model(x).sum().backward();
    fusescope::Recorder recorder(*model, {.backward = true});
    optimizer.zero_grad();
    recorder.forward(model, x).sum().backward();
    CHECK(graphOf(recorder.finish()).info().inputs.size() == 1);
}

TEST_CASE("a Recorder follows a second model, and the mode that each call runs in") {
    torch::nn::Linear first(4, 4);
    torch::nn::Linear second(4, 1);
    const at::Tensor x = at::ones({3, 4});
    fusescope::Recorder recorder(*first);
    first->eval();
    recorder.forward(second, recorder.forward(first, x));
    const Graph graph = graphOf(recorder.finish());
    CHECK(places(graph) == Texts{"t  0 call", "addmm  0 call", "t <Linear> 0 call", "addmm <Linear> 0 call"});
    CHECK_FALSE(graph.layer(graph.parent(graph.ops().front())).training);
    CHECK(graph.name(graph.firstOperand(graph.ops()[2])) == "<Linear>.weight");
}

TEST_CASE("a Recorder's pass has failed if its last call threw") {
    torch::nn::Linear model(4, 2);
    for (const bool triesAgain : {false, true}) {
        fusescope::Recorder recorder(*model);
        CHECK_THROWS(recorder.forward(model, at::ones({3, 5})));
        if (triesAgain) {
            recorder.forward(model, at::ones({3, 4}));
        }
        const fusescope::Recording recording = recorder.finish();
        CHECK((recording.error().find("cannot be multiplied") == std::string::npos) == triesAgain);
        CHECK(graphOf(recording).info().failure.has_value() != triesAgain);
    }
}

TEST_CASE("recording undoes new data, new shapes and new history") {
    torch::nn::Linear model(4, 4);
    const at::Tensor state = model->register_buffer("state", at::zeros({1, 2, 4}));
    const at::Tensor weight = model->weight.detach().clone();
    const at::Tensor x = at::ones({2, 4});
    const auto forward = [&] {
        model->weight.set_data(at::zeros({4, 4}));
        return state.add_(model(x.unsqueeze_(0)));
    };
    CHECK(fusescope::recordCall(*model, {x}, forward).error().empty());
    CHECK(model->weight.equal(weight));
    CHECK(x.dim() == 2);
    CHECK_FALSE(state.requires_grad());
}

TEST_CASE("a recorded backward pass stops at the history of an input") {
    torch::nn::Linear encoder(4, 4);
    torch::nn::Linear head(4, 4);
    for (torch::nn::Linear first : {encoder, head}) {
        const at::Tensor z = first(at::ones({2, 4})).tanh();
        const Graph graph =
            graphOf(fusescope::recordCall(*head, {z}, [&] { return head(z); }, {.backward = true}));
        const auto products =
            std::ranges::count(graph.ops(), "aten::mm", [&](NodeId op) { return graph.name(op); });
        CHECK((products == 1 || first.get() == head.get())); // For the head's weight alone.
        CHECK_NOTHROW(head(z).sum().backward());
    }
}

TEST_CASE("two calls of a model are not one inside the other") {
    Gate gate;
    const at::Tensor x = at::ones({2});
    const Graph graph =
        graphOf(fusescope::recordCall(gate, {x}, [&] { return gate.forward(gate.forward(x)); }));
    CHECK(places(graph) == Texts{"sigmoid  0 call", "sigmoid  1 call"});
    CHECK(graph.depth(graph.ops().back()) == 1);
}

TEST_CASE("an input that the model writes to keeps its own history") {
    for (const bool isView : {false, true}) {
        for (const bool hasGradients : {false, true}) {
            const at::Tensor x = at::zeros({2, 4}).requires_grad_();
            const at::Tensor z = isView ? x.exp().flatten() : x.exp();
            {
                const c10::AutoGradMode mode(hasGradients);
                CHECK(fusescope::recordCall(Gate(), {z}, [&] { return z.mul_(3); }).error().empty());
            }
            z.sum().backward();
            CHECK(x.grad().equal(at::ones({2, 4})));
        }
    }
}

TEST_CASE("a buffer that is a view keeps no history of a recorded write") {
    torch::nn::Linear model(4, 4);
    const at::Tensor state = model->register_buffer("state", at::zeros({8}).view({2, 4}));
    const at::Tensor x = at::ones({2, 4});
    fusescope::recordCall(*model, {x}, [&] { return state.add_(model(x)); });
    state.add_(model(x)).sum().backward();
    CHECK(model->bias.grad().equal(at::full({4}, 2.0F)));
}

TEST_CASE("a Recorder tells short-lived models apart") {
    const at::Tensor x = at::ones({2});
    const Gate own;
    fusescope::Recorder recorder(own);
    for (int round = 0; round < 2; ++round) {
        auto gate = std::make_shared<Gate>();
        recorder.forward(gate, x);
    }
    CHECK(places(graphOf(recorder.finish())) == Texts{"sigmoid <Gate> 0 call", "sigmoid <Gate 2> 0 call"});
}
