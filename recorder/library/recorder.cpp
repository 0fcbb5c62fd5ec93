#include "fusescope/recorder.h"

#include "graph/core/files.h"
#include "recorder/capture/device_clock.h"
#include "recorder/capture/kept_pass.h"
#include "recorder/capture/operators.h"
#include "recorder/library/backward_pass.h"
#include "recorder/library/module_declarations.h"
#include "recorder/library/script_declarations.h"
#include "recorder/library/script_model.h"
#include "recorder/library/script_sites.h"
#include "recorder/library/tensor_states.h"

#include <ATen/Context.h>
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

/// A scope that was opened around a module, until the module opens one itself or calls another.
struct OutsideScope {
    const torch::nn::Module* module = nullptr;
    LayerScope* scope = nullptr;
};

OutsideScope& outsideScope() {
    thread_local OutsideScope outside;
    return outside;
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

template <class Module>
TensorStates statesOf(const Module& model) {
    TensorStates states;
    for (const at::Tensor& parameter : model.parameters()) {
        states.keep(parameter);
    }
    for (const at::Tensor& buffer : model.buffers()) {
        states.keep(buffer);
    }
    return states;
}

Recording run(Capture& capture, TensorStates states, const std::vector<c10::IValue>& inputs,
              const std::vector<std::string>& names, const std::function<c10::IValue()>& forward,
              const RecordOptions& options) {
    const c10::AutoGradMode gradients(options.backward || c10::GradMode::is_enabled());
    addAllInputs(capture, inputs, names);
    std::vector<const void*> histories;
    for (const c10::IValue& input : inputs) {
        forEachTensor(input, [&](const at::Tensor& tensor) {
            states.keep(tensor);
            if (tensor.defined() && tensor.grad_fn()) {
                histories.push_back(tensor.grad_fn().get());
            }
        });
    }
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
            runBackward(capture, result, histories);
        }
    } catch (const std::exception& problem) {
        error = messageOf(problem);
        capture.fail(error);
    } catch (...) {
        capture.finish();
        throw;
    }
    std::string bytes = capture.finish();
    states.restore();
    for (auto& [generator, state] : randomStates) {
        generator.set_state(state);
    }
    return {std::move(bytes), error};
}

} // namespace

void Recording::save(const std::filesystem::path& path) const {
    if (bytes_.empty()) {
        throw std::runtime_error("This recording has no bytes. Either it was streamed to a file as it ran, "
                                 "and you can copy that file, or an earlier finish() returned it.");
    }
    writeFile(path, bytes_);
}

Recording recordCall(const torch::nn::Module& model, const std::vector<c10::IValue>& inputs,
                     const std::function<c10::IValue()>& forward, const RecordOptions& options) {
    const auto capture = makeCapture(options, cppClassName(model), std::make_unique<Host>());
    declareCppModule(*capture, model);
    return run(
        *capture, statesOf(model), inputs, options.inputNames,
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
    return run(
        *capture, statesOf(model), inputs, names, [&] { return callMarked(model, marked, inputs); }, options);
}

Recorder::Recorder(const torch::nn::Module& model, const RecordOptions& options)
    : capture_(makeCapture(options, cppClassName(model), std::make_unique<Host>(), true)),
      inputNames_(options.inputNames) {
    declareWatchedModule(*capture_, model);
    capture_->start();
}

Recorder::~Recorder() {
    try {
        if (error_.empty() && std::uncaught_exceptions() > exceptions_) {
            error_ = "An exception ended the recorded block.";
        }
        finish();
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): nobody asked for this recording.
    }
}

void Recorder::beginCall(const torch::nn::Module& module, const std::vector<c10::IValue>& inputs) {
    error_.clear();
    if (!capture_->moduleAt(&module)) {
        const std::string name = cppClassName(module);
        const std::size_t count = ++othersByClass_[name];
        declareWatchedModule(*capture_, module,
                             count > 1 ? fmt::format("<{} {}>", name, count) : "<" + name + ">");
        others_.push_back(module.weak_from_this().lock());
    }
    addAllInputs(*capture_, inputs, inputNames_);
}

void Recorder::addOutputs(const c10::IValue& result) {
    addTerminals(*capture_, &Capture::addOutput, result, "output");
}

void Recorder::setStepping(bool isStepping) {
    capture_->setStepping(isStepping);
}

void Recorder::noteFailure(const std::exception& problem) {
    error_ = messageOf(problem);
}

Recording Recorder::finish() {
    if (!error_.empty()) {
        capture_->fail(error_);
    }
    return {capture_->finish(), error_};
}

LayerScope::LayerScope(const torch::nn::Module& module) {
    if (const OutsideScope outside = std::exchange(outsideScope(), {}); outside.module == &module) {
        capture_ = std::move(outside.scope->capture_); // So that a second call is not inside the first.
        return;
    }
    std::shared_ptr<Capture> capture = Capture::active();
    if (!capture) {
        return;
    }
    if (const ModuleId id = capture->moduleAt(&module)) {
        capture->setTraining(id, module.is_training());
        capture_ = capture->enterLayer(id, Via::Call) ? std::move(capture) : nullptr;
    } else if (capture->threadTakesPart() && !module.parameters().empty()) {
        capture->note("The model calls a " + cppClassName(module) +
                      " that it has not registered, so that has no layer and its parameters are not counted. "
                      "Use register_module.");
    }
}

LayerScope::LayerScope(const torch::nn::Module& module, Outside) : LayerScope(module) {
    outsideScope() = {&module, this};
}

LayerScope::~LayerScope() {
    outsideScope() = {};
    if (capture_) {
        capture_->leaveLayer(std::uncaught_exceptions() > exceptions_);
    }
}

} // namespace fusescope
