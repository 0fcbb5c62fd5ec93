#include "tests/graph/sketch.h"

#include <algorithm>
#include <fmt/format.h>
#include <random>

namespace fusescope::testing {

Tensor Sketch::newTensor(Shape shape, Origin origin, const std::string& name) {
    TypeId& type = types_[shape];
    if (!type) {
        type = builder_.add(TensorType{std::move(shape)});
    }
    return {
        .type = type, .storage = StorageId(storages_++), .origin = origin, .extras = Tensor::Extras{name}};
}

NodeId Sketch::input(const std::string& name, Shape shape) {
    const NodeId id = builder_.addTensor({}, newTensor(std::move(shape), Origin::Input, name));
    builder_.info().inputs.push_back({id, name});
    return id;
}

NodeId Sketch::parameter(const std::string& name, Shape shape) {
    return builder_.addTensor(layer(), newTensor(std::move(shape), Origin::Parameter, name));
}

void Sketch::enter(const std::string& path, const std::string& type) {
    ModuleId& module = modules_[path];
    if (!module) {
        module = builder_.add(Module{path, type});
    }
    open_.push_back(builder_.beginLayer(layer(), {module}));
}

NodeId Sketch::run(const std::string& name, std::vector<Value> arguments, Tensor result) {
    SchemaId& schema = schemas_[{name, arguments.size()}];
    if (!schema) {
        schema =
            builder_.add(Schema{"aten::" + name, "", std::vector<std::string>(arguments.size(), "operand")});
    }
    const NodeId id = builder_.beginOp(layer(), {.schema = schema, .arguments = std::move(arguments)});
    return builder_.endOp(id, Outcome::Returned, 0, {std::move(result)});
}

NodeId Sketch::op(const std::string& name, const std::vector<NodeId>& operands, Shape shape,
                  std::optional<double> number) {
    std::vector<Value> arguments(operands.size());
    std::ranges::transform(operands, arguments.begin(), [](NodeId operand) { return Value{operand}; });
    if (number) {
        arguments.push_back({*number});
    }
    return run(name, std::move(arguments), newTensor(std::move(shape), Origin::Result, ""));
}

NodeId Sketch::view(NodeId tensor) {
    const Tensor& viewed = builder_.partial().tensor(tensor);
    return run("view", {{tensor}}, {.type = viewed.type, .storage = viewed.storage});
}

void Sketch::edge(NodeId fromResult, NodeId toResult, EdgeKind kind) {
    const Graph& graph = builder_.partial();
    builder_.addEdge({graph.tensor(fromResult).producer, graph.tensor(toResult).producer, kind});
}

std::shared_ptr<const Graph> Sketch::finish(const std::vector<NodeId>& outputs) {
    for (const NodeId output : outputs) {
        builder_.info().outputs.push_back({output, "output"});
    }
    return std::make_shared<const Graph>(std::move(builder_).finish());
}

std::shared_ptr<const Graph> Sketch::random(unsigned seed, int ops) {
    std::mt19937 dice(seed);
    const auto roll = [&](std::size_t sides) { return dice() % sides; };
    Sketch sketch;
    sketch.enter("", "Net");
    std::vector<NodeId> tensors{sketch.input("a"),
                                sketch.input("a_long_name_for_an_input", {1, 3, 224, 224})};
    const auto pick = [&] { return tensors[tensors.size() - 1 - roll(roll(4) == 0 ? tensors.size() : 2)]; };
    for (int i = 0; i < ops; ++i) {
        while (roll(4) == 0) {
            sketch.enter(fmt::format("layer{}{}", i, std::string(roll(20), 'W')),
                         std::string(1 + roll(24), 'M'));
        }
        std::vector<NodeId> operands(roll(12) == 0 ? 14 : roll(4));
        std::ranges::generate(operands, pick);
        if (roll(3) == 0) {
            operands.push_back(roll(2) == 0 ? tensors.front() : sketch.parameter(fmt::format("w{}", i)));
        }
        const NodeId result =
            roll(6) == 0 ? sketch.view(pick())
                         : sketch.op(roll(2) == 0 ? "mul" : "softplus", operands, Shape(roll(5), 128));
        if (tensors.size() > 2 && roll(10) == 0) {
            sketch.edge(tensors[2 + roll(tensors.size() - 2)], result, static_cast<EdgeKind>(1 + roll(3)));
        }
        tensors.push_back(result);
        while (sketch.open_.size() > 1 && roll(4) == 0) {
            sketch.leave();
        }
    }
    return sketch.finish({tensors.back(), pick(), pick()});
}

} // namespace fusescope::testing
