// fusescope-worker FOLDER: records a TorchScript file or a built-in example, without Python.
#include "fusescope/recorder.h"
#include "recorder/replay/program.h"
#include "recorder/script/script_model.h"
#include "recorder/worker/examples.h"
#include "recorder/worker/inputs.h"
#include "recorder/worker/passes.h"

#include <ATen/Context.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/import_read.h>
#include <torch/nn/module.h>

#include <format>
#include <iostream>

namespace fusescope {
namespace {

void recordExample(Job& job) {
    const std::map<std::string, Example (*)()> examples{
        {"qat", qatExample}, {"resnet", resnetExample}, {"transformer", transformerExample}};
    if (!examples.contains(job.location)) {
        throw Error(std::format("There is no example called '{}'.", job.location),
                    "Use example:resnet, example:transformer or example:qat.");
    }
    const Example example = examples.at(job.location)();
    example.module->train(job.training.value_or(false));
    const std::vector<c10::IValue> inputs = makeInputs(job, {{example.inputName}, {example.input}});
    const c10::AutoGradMode gradients(example.module->is_training());
    runPasses(job, inputs, {example.inputName}, [&](RecordOptions options) {
        options.inputNames = {example.inputName};
        return recordCall(
            *example.module, inputs, [&] { return example.forward(inputs[0].toTensor()); }, options);
    });
}

torch::jit::Module loadScript(const Job& job) {
    try {
        return torch::jit::load(job.location, c10::kCPU);
    } catch (const std::exception& problem) {
        const std::string reason = briefly(problem);
        const bool lacksOp = reason.find("Unknown") != std::string::npos;
        throw Error(std::format("Cannot load {} as TorchScript: {}", job.location, reason),
                    lacksOp ? "It uses a custom op. Write a net.py that imports the op's library and returns "
                              "torch.jit.load(...), and open that."
                            : "Save the model again with torch.jit.save.");
    }
}

/// A traced file holds the shapes of the inputs that it was traced with, as tensors without values.
std::vector<c10::IValue> tracedInputs(const Job& job) {
    caffe2::serialize::PyTorchStreamReader archive(job.location);
    if (!archive.hasRecord("traced_inputs.pkl")) {
        return {};
    }
    const auto methods = torch::jit::readArchiveAndTensors("traced_inputs", "", "", std::nullopt,
                                                           std::nullopt, c10::Device(c10::kCPU), archive)
                             .toGenericDict();
    return methods.contains("forward") ? methods.at("forward").toListRef().vec() : std::vector<c10::IValue>();
}

Signature signatureOf(const torch::jit::Module& module, const std::vector<c10::IValue>& traced) {
    Signature signature;
    const std::vector<c10::Argument>& arguments =
        module.get_method("forward").function().getSchema().arguments();
    for (std::size_t i = 1; i < arguments.size(); ++i) { // The first is self.
        signature.names.push_back(arguments[i].name());
        signature.examples.push_back(i <= traced.size() ? std::optional(traced[i - 1])
                                                        : arguments[i].default_value());
    }
    for (const at::Tensor& parameter : module.parameters()) {
        if (parameter.is_floating_point()) {
            signature.floatType = parameter.scalar_type();
            break;
        }
    }
    for (const torch::jit::Module& each : module.modules()) {
        if (className(each) == "Embedding" && each.hasattr("weight") && each.attr("weight").isTensor()) {
            signature.indexLimit = std::min(signature.indexLimit, each.attr("weight").toTensor().size(0));
        }
    }
    return signature;
}

void recordScript(Job& job) {
    torch::jit::Module module = loadScript(job);
    if (!module.find_method("forward")) {
        throw Error(job.location + " has no forward method.",
                    "Write a net.py with a module that loads it and calls the method that you want.");
    }
    if (job.training && module.hasattr("training")) {
        module.train(*job.training);
    }
    const Signature signature = signatureOf(module, tracedInputs(job));
    const std::vector<c10::IValue> inputs = makeInputs(job, signature);
    const c10::AutoGradMode gradients(module.hasattr("training") && module.is_training());
    runPasses(job, inputs, signature.names,
              [&](const RecordOptions& options) { return record(module, inputs, options); });
}

int work(Job& job) {
    try {
        job.stage("Loading the model");
        at::manual_seed(job.seed);
        (job.kind == "example" ? recordExample : recordScript)(job);
        return 0;
    } catch (const Error& error) {
        job.report(error);
    } catch (const std::exception& problem) {
        job.report(Error("Cannot prepare the model: " + briefly(problem), "Check the file and the options."));
    }
    return 1;
}

} // namespace
} // namespace fusescope

int main(int argc, char** argv) {
    try {
        if (argc != 2) {
            std::cerr << "fusescope starts this program itself. Run: fusescope --help\n";
            return 2;
        }
        fusescope::Job job(argv[1]);
        return fusescope::work(job);
    } catch (const std::exception& problem) {
        std::cerr << problem.what() << '\n';
        return 1;
    }
}
