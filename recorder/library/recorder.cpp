#include "fusescope/recorder.h"

#include "graph/core/files.h"
#include "recorder/capture/device_clock.h"
#include "recorder/capture/kept_pass.h"
#include "recorder/capture/operators.h"
#include "recorder/library/script_declarations.h"
#include "recorder/library/script_model.h"
#include "recorder/library/script_sites.h"

#include <ATen/Context.h>
#include <ATen/ops/ones.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/nn/module.h>

#include <fmt/format.h>

namespace fusescope {
namespace {

class ScriptHost : public Host {
public:
    SiteId locate(Capture& capture) override { return sites_.current(capture); }

private:
    ScriptSites sites_;
};

/// The module that a scope was opened around, until it opens one itself or calls another.
const torch::nn::Module*& awaitedModule() {
    thread_local const torch::nn::Module* module = nullptr;
    return module;
}

/// "Conv2d" for "torch::nn::Conv2dImpl".
std::string cppClassName(const torch::nn::Module& module) {
    std::string name = module.name().substr(0, module.name().find('<'));
    name.erase(0, name.find_last_of(':') + 1);
    constexpr std::string_view suffix = "Impl";
    return name.ends_with(suffix) && name != suffix ? name.substr(0, name.size() - suffix.size()) : name;
}

void declare(Capture& capture, const torch::nn::Module& module, const std::string& path, ModuleId parent) {
    if (capture.moduleAt(&module)) {
        return;
    }
    const ModuleId id =
        capture.declareModule(&module, {{path, cppClassName(module)}, parent, module.is_training(), true});
    const std::string prefix = path.empty() ? "" : path + ".";
    for (const auto& parameter : module.named_parameters(false)) {
        capture.declareTensor(parameter.value(), Origin::Parameter, prefix + parameter.key(), id);
    }
    for (const auto& buffer : module.named_buffers(false)) {
        capture.declareTensor(buffer.value(), Origin::Buffer, prefix + buffer.key(), id);
    }
    for (const auto& child : module.named_children()) {
        declare(capture, *child.value(), prefix + child.key(), id);
    }
}

using AddTerminal = void (Capture::*)(const at::Tensor&, const std::string&);

void addTerminals(Capture& capture, AddTerminal add, const c10::IValue& value, const std::string& name) {
    const auto addItems = [&](c10::ArrayRef<c10::IValue> items) {
        for (std::size_t i = 0; i < items.size(); ++i) {
            addTerminals(capture, add, items[i], fmt::format("{}[{}]", name, i));
        }
    };
    if (value.isTensor() && value.toTensor().defined()) {
        (capture.*add)(value.toTensor(), name);
    } else if (value.isList()) {
        addItems(value.toListRef());
    } else if (value.isTuple()) {
        addItems(value.toTupleRef().elements().asArrayRef());
    } else if (value.isGenericDict()) {
        for (const auto& item : value.toGenericDict()) {
            const std::string key = item.key().isString() ? item.key().toStringRef() : c10::str(item.key());
            addTerminals(capture, add, item.value(), fmt::format("{}.{}", name, key));
        }
    } else if (value.isObject() && !value.isModule()) {
        const c10::ivalue::Object& object = value.toObjectRef();
        for (std::size_t slot = 0; slot < object.type()->numAttributes(); ++slot) {
            addTerminals(capture, add, object.getSlot(slot),
                         name + "." + object.type()->getAttributeName(slot));
        }
    }
}

/// TorchScript puts two tracebacks before the message.
std::string messageOf(const std::exception& problem) {
    const auto* fromTorch = dynamic_cast<const c10::Error*>(&problem);
    std::string message = fromTorch != nullptr ? fromTorch->what_without_backtrace() : problem.what();
    message.erase(message.find_last_not_of('\n') + 1);
    if (const std::size_t marker = message.rfind("<--- HERE"); marker != std::string::npos) {
        // TorchScript puts two tracebacks first. The message starts at a line such as "RuntimeError: ".
        for (std::size_t line = message.find('\n', marker); line != std::string::npos;
             line = message.find('\n', line + 1)) {
            if (const std::size_t space = message.find_first_of(" \n", line + 1);
                space != std::string::npos && message[space - 1] == ':' && message[space] == ' ') {
                return message.substr(line + 1);
            }
        }
    }
    return message.empty() ? "The model threw an exception without a message." : message;
}

std::shared_ptr<Capture> makeCapture(const RecordOptions& options, const std::string& model,
                                     std::unique_ptr<Host> host, bool onlyWatches = false) {
    CaptureOptions capture{.file = options.streamTo,
                           .facts = options.facts,
                           .undoWrites = !onlyWatches,
                           .onlyWatches = onlyWatches,
                           .statistics = options.statistics,
                           .kept = options.kept,
                           .sketches = options.sketches,
                           .lifetimes = onlyWatches,
                           .backward = options.backward};
    capture.facts.emplace("model", model);
    return std::make_shared<Capture>(capture, std::move(host));
}

void addAllInputs(Capture& capture, const std::vector<c10::IValue>& inputs,
                  const std::vector<std::string>& names) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        const std::string unnamed = inputs.size() == 1 ? "input" : fmt::format("input{}", i);
        addTerminals(capture, &Capture::addInput, inputs[i],
                     i < names.size() && !names[i].empty() ? names[i] : unnamed);
    }
}

void runBackward(Capture& capture, const c10::IValue& result) {
    const bool hasLoss = result.isGenericDict() &&
                         result.toGenericDict().keyType()->kind() == c10::TypeKind::StringType &&
                         result.toGenericDict().contains("loss");
    std::vector<at::Tensor> roots;
    std::vector<at::Tensor> seeds;
    forEachTensor(hasLoss ? result.toGenericDict().at("loss") : result, [&](const at::Tensor& output) {
        if (const Capture::Pause unrecorded; output.defined() && output.requires_grad()) {
            roots.push_back(output);
            seeds.push_back(
                at::ones({}, output.options()).expand(output.sizes())); // As the backward of a sum gives it.
            capture.declareTensor(seeds.back(), Origin::Held, "ones", {});
        }
    });
    if (roots.empty()) {
        throw std::runtime_error("No output requires a gradient, so there is no backward pass.");
    }
    torch::autograd::backward(roots, seeds);
}

Recording run(Capture& capture, const std::vector<c10::IValue>& inputs, const std::vector<std::string>& names,
              const std::function<c10::IValue()>& forward, const RecordOptions& options) {
    const c10::AutoGradMode gradients(options.backward || c10::GradMode::is_enabled());
    addAllInputs(capture, inputs, names);
    std::vector<std::pair<at::Generator, at::Tensor>> randomStates;
    for (const c10::Device device : {c10::Device(c10::kCPU), acceleratorAmong(inputs).value_or(c10::kCPU)}) {
        const at::Generator generator = at::globalContext().defaultGenerator(device);
        randomStates.emplace_back(generator, generator.get_state());
    }
    std::string error;
    capture.start();
    try {
        const c10::IValue result = forward();
        addTerminals(capture, &Capture::addOutput, result, "output");
        if (options.kept) {
            options.kept->result = result;
        }
        if (options.backward) {
            runBackward(capture, result);
        }
    } catch (const std::exception& problem) {
        error = messageOf(problem);
        capture.fail(error);
    } catch (...) {
        capture.finish();
        throw;
    }
    std::string bytes = capture.finish();
    for (auto& [generator, state] : randomStates) {
        generator.set_state(state);
    }
    return {std::move(bytes), error};
}

} // namespace

void Recording::save(const std::filesystem::path& path) const {
    if (bytes_.empty()) {
        throw std::runtime_error("This recording was streamed to a file as it ran. Copy that file.");
    }
    writeFile(path, bytes_);
}

Recording recordCall(const torch::nn::Module& model, const std::vector<c10::IValue>& inputs,
                     const std::function<c10::IValue()>& forward, const RecordOptions& options) {
    const auto capture = makeCapture(options, cppClassName(model), std::make_unique<Host>());
    declare(*capture, model, "", {});
    return run(
        *capture, inputs, options.inputNames,
        [&] {
            const LayerScope layer(model, LayerScope::Outside{});
            return forward();
        },
        options);
}

Recording record(const torch::jit::Module& model, const std::vector<c10::IValue>& inputs,
                 const RecordOptions& options) {
    torch::jit::Module marked = withLayerMarkers(model, true);
    const auto capture = makeCapture(options, className(model), std::make_unique<ScriptHost>());
    declareScriptModel(*capture, marked);
    std::vector<std::string> names = options.inputNames;
    const std::vector<c10::Argument>& arguments =
        marked.get_method("forward").function().getSchema().arguments();
    for (std::size_t i = names.size() + 1; i < arguments.size(); ++i) { // The first is self.
        names.push_back(arguments[i].name());
    }
    const torch::jit::GraphOptimizerEnabledGuard unoptimised(false);
    return run(*capture, inputs, names, [&] { return callMarked(model, marked, inputs); }, options);
}

Recorder::Recorder(const torch::nn::Module& model, const RecordOptions& options)
    : capture_(makeCapture(options, cppClassName(model), std::make_unique<Host>(), true)),
      inputNames_(options.inputNames) {
    declare(*capture_, model, "", {});
    for (const at::Tensor& parameter : model.parameters()) {
        if (parameter.is_leaf() && parameter.grad().defined()) {
            capture_->setUse(parameter.grad(), Use::Gradient);
        }
    }
    capture_->start();
}

Recorder::~Recorder() {
    try {
        capture_->finish();
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): nobody asked for this recording.
    }
}

void Recorder::addInputs(const std::vector<c10::IValue>& inputs) {
    addAllInputs(*capture_, inputs, inputNames_);
}

void Recorder::addOutputs(const c10::IValue& result) {
    addTerminals(*capture_, &Capture::addOutput, result, "output");
}

void Recorder::setStepping(bool isStepping) {
    capture_->setStepping(isStepping);
}

Recording Recorder::finish() {
    return {capture_->finish(), ""};
}

LayerScope::LayerScope(const torch::nn::Module& module) {
    if (std::exchange(awaitedModule(), nullptr) == &module) {
        return;
    }
    if (auto capture = Capture::active();
        capture && capture->enterLayer(capture->moduleAt(&module), Via::Call)) {
        capture_ = std::move(capture);
    }
}

LayerScope::LayerScope(const torch::nn::Module& module, Outside) : LayerScope(module) {
    awaitedModule() = &module;
}

LayerScope::~LayerScope() {
    awaitedModule() = nullptr;
    if (capture_) {
        capture_->leaveLayer(std::uncaught_exceptions() > exceptions_);
    }
}

} // namespace fusescope
