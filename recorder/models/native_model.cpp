#include "recorder/models/native_model.h"

#include "recorder/capture/tensor_facts.h"
#include "recorder/library/script_declarations.h"
#include "recorder/library/script_model.h"
#include "recorder/models/examples.h"
#include "recorder/models/inputs.h"

#include <ATen/Context.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/import_read.h>
#include <torch/nn/module.h>

#include <fmt/format.h>

namespace fusescope {
namespace {

NativeModel fromExample(const WorkOrder& order) {
    const std::map<std::string, Example (*)()> examples{
        {"qat", qatExample}, {"resnet", resnetExample}, {"transformer", transformerExample}};
    if (!examples.contains(order.source.location)) {
        throw Error(fmt::format("There is no example called '{}'.", order.source.location),
                    "Use example:resnet, example:transformer or example:qat.");
    }
    const Example example = examples.at(order.source.location)();
    example.module->train(order.options.training.value_or(false));
    NativeModel model{makeInputs(order.inputs, {{example.inputName}, {example.input}}), {example.inputName}};
    model.record = [example, inputs = model.inputs](RecordOptions options) {
        const c10::AutoGradMode gradients(example.module->is_training());
        options.inputNames = {example.inputName};
        return recordCall(
            *example.module, inputs, [&] { return example.forward(inputs[0].toTensor()); }, options);
    };
    return model;
}

torch::jit::Module loadScript(const std::string& file) {
    try {
        const torch::jit::Module module = torch::jit::load(file, c10::kCPU);
        redirectDevices(module, c10::kCPU);
        return module;
    } catch (const std::exception& problem) {
        const std::string reason = briefly(problem);
        const bool lacksOp = reason.find("Unknown") != std::string::npos;
        throw Error(fmt::format("Cannot load {} as TorchScript: {}", file, reason),
                    lacksOp ? "It uses a custom op. Write a net.py that imports the op's library and returns "
                              "torch.jit.load(...), and open that."
                            : "Save the model again with torch.jit.save.");
    }
}

/// A traced file holds the shapes of the inputs that it was traced with, as tensors without values.
std::vector<c10::IValue> tracedInputs(const std::string& file) {
    caffe2::serialize::PyTorchStreamReader archive(file);
    if (!archive.hasRecord("traced_inputs.pkl")) {
        return {};
    }
    const auto methods = torch::jit::readArchiveAndTensors("traced_inputs", "", "", std::nullopt,
                                                           std::nullopt, c10::Device(c10::kCPU), archive)
                             .toGenericDict();
    return methods.contains("forward") ? methods.at("forward").toListRef().vec() : std::vector<c10::IValue>();
}

Signature signatureOf(const torch::jit::Module& module, const std::vector<c10::IValue>& traced) {
    Signature signature{.firstDefault = traced.size()};
    const std::vector<c10::Argument>& arguments =
        module.get_method("forward").function().getSchema().arguments();
    for (std::size_t i = 1; i < arguments.size(); ++i) { // The first is self.
        signature.names.push_back(arguments[i].name());
        signature.examples.push_back(i <= traced.size() ? std::optional(traced[i - 1])
                                                        : arguments[i].default_value());
    }
    for (const at::Tensor& parameter : module.parameters()) {
        if (parameter.is_floating_point()) {
            signature.hints.floatType = parameter.scalar_type();
            break;
        }
    }
    for (const torch::jit::Module& each : module.modules()) {
        if (className(each) == "Embedding" && each.hasattr("weight") && each.attr("weight").isTensor()) {
            signature.hints.indexLimit =
                std::min(signature.hints.indexLimit, each.attr("weight").toTensor().size(0));
        }
    }
    return signature;
}

NativeModel fromScript(const WorkOrder& order) {
    const std::string& file = order.source.location;
    const auto module = std::make_shared<torch::jit::Module>(loadScript(file));
    if (!module->find_method("forward")) {
        throw Error(file + " has no forward method.",
                    "Write a net.py with a module that loads it and calls the method that you want.");
    }
    if (order.options.training && !isFrozen(*module)) {
        module->train(*order.options.training);
    }
    const Signature signature = signatureOf(*module, tracedInputs(file));
    NativeModel model{makeInputs(order.inputs, signature), signature.names, module};
    model.record = [module, inputs = model.inputs](const RecordOptions& options) {
        const c10::AutoGradMode gradients(!isFrozen(*module) && module->is_training());
        return fusescope::record(*module, inputs, options);
    };
    return model;
}

} // namespace

NativeModel NativeModel::load(const WorkOrder& order) {
    try {
        at::manual_seed(order.options.seed);
        return order.source.kind == Source::Kind::Example ? fromExample(order) : fromScript(order);
    } catch (const Error&) {
        throw;
    } catch (const std::exception& problem) {
        throw Error("Cannot prepare the model: " + briefly(problem), "Check the file and the options.");
    }
}

} // namespace fusescope
