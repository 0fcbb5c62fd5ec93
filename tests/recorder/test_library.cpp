#include "fusescope/recorder.h"
#include "graph/core/fsr_reader.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "tests/recorder/catch.h"

#include <torch/csrc/jit/api/module.h>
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
