// Records a libtorch model from C++:
//
//     fusescope::record(model, torch::randn({1, 3, 224, 224})).save("net.fsr");
//
// libtorch's modules have no forward hooks. A layer is exact if its forward() holds a LayerScope or
// it is run through call(); any other is inferred from the parameters that its ops read.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace torch::nn {
class Module;
}
namespace torch::jit {
struct Module;
}

namespace fusescope {

class Capture;
struct KeptPass;

/// One recorded pass, as the bytes of a .fsr file.
class Recording {
public:
    Recording(std::string bytes, std::string error) : bytes_(std::move(bytes)), error_(std::move(error)) {}

    /// Throws std::runtime_error if the file cannot be written, and then leaves an older one whole.
    void save(const std::filesystem::path& path) const;
    [[nodiscard]] const std::string& bytes() const { return bytes_; }
    /// What the model threw, or an empty string. A failed pass is recorded up to the failing op.
    [[nodiscard]] const std::string& error() const { return error_; }

private:
    std::string bytes_;
    std::string error_;
};

struct RecordOptions {
    /// Write to this file as the pass runs, so that a crash leaves a readable part. The Recording
    /// that comes back then has no bytes.
    std::filesystem::path streamTo;
    /// Stored in the recording. "model" is the name that the window shows.
    std::map<std::string, std::string> facts;
    /// In order. An input without one is called "input", or as TorchScript names it.
    std::vector<std::string> inputNames;
    /// Record the range, mean, deviation and NaN count of every tensor.
    bool statistics = false;
    /// For fusescope's own worker, which replays the pass.
    std::shared_ptr<KeptPass> kept;
    /// Also run the backward pass, from the entry "loss" of a dict or else from the sum of the outputs, and
    /// put the gradients back afterwards. For a Recorder: keep the backward passes and optimizer steps that
    /// run.
    bool backward = false;
    /// Record a sketch of every tensor, which `fusescope diff --values` compares.
    bool sketches = false;
};

/// Runs `forward`, which calls `model` on `inputs` and returns its result. The model, the inputs and
/// the CPU's random state are left as they were, except for members that `forward` assigns to, as in
/// `++steps` or `cache = cat({cache, x})`.
Recording recordCall(const torch::nn::Module& model, const std::vector<c10::IValue>& inputs,
                     const std::function<c10::IValue()>& forward, const RecordOptions& options = {});

/// Records a TorchScript module, traced or scripted, with exact layers.
Recording record(const torch::jit::Module& model, const std::vector<c10::IValue>& inputs,
                 const RecordOptions& options = {});

/// Marks one call of a module, from here to the end of the block. Costs next to nothing when no
/// recording is running.
///
///     torch::Tensor forward(torch::Tensor x) {
///         const fusescope::LayerScope layer(*this);
class LayerScope {
public:
    explicit LayerScope(const torch::nn::Module& module);
    /// For a scope around a call: a scope that the module then opens itself is the same call.
    struct Outside {};
    LayerScope(const torch::nn::Module& module, Outside);
    LayerScope(const LayerScope&) = delete;
    LayerScope& operator=(const LayerScope&) = delete;
    ~LayerScope();

private:
    std::shared_ptr<Capture> capture_;
    int exceptions_ = std::uncaught_exceptions();
};

namespace detail {

/// The module in a ModuleHolder or a pointer, or the module itself.
template <class Model>
auto& moduleOf(Model& model) {
    if constexpr (requires { *model; }) {
        return *model;
    } else {
        return model;
    }
}

} // namespace detail

/// `module->forward(arguments...)` as an exact layer, for modules that you cannot edit.
template <class Model, class... Arguments>
decltype(auto) call(Model& module, Arguments&&... arguments) {
    const LayerScope layer(detail::moduleOf(module), LayerScope::Outside{});
    return detail::moduleOf(module).forward(std::forward<Arguments>(arguments)...);
}

/// Records `model->forward(arguments...)`. Arguments and result are anything that an IValue can
/// hold: tensors, numbers, and tuples and vectors of them.
template <class Model, class... Arguments>
    requires std::is_base_of_v<torch::nn::Module,
                               std::remove_cvref_t<decltype(detail::moduleOf(std::declval<Model&>()))>>
Recording record(Model& model, const Arguments&... arguments) {
    auto& module = detail::moduleOf(model);
    return recordCall(module, {c10::IValue(arguments)...},
                      [&] { return c10::IValue(module.forward(arguments...)); });
}

/// Watches whatever runs while it lives, such as a training step, and changes nothing.
///
///     fusescope::Recorder recorder(*model, {.backward = true});
///     torch::mse_loss(recorder.forward(model, x), y).backward();
///     recorder.step(optimizer);
///     recorder.finish().save("step.fsr");
class Recorder {
public:
    explicit Recorder(const torch::nn::Module& model, const RecordOptions& options = {});
    Recorder(const Recorder&) = delete;
    Recorder& operator=(const Recorder&) = delete;
    ~Recorder();

    /// `model->forward(arguments...)`, with its inputs and outputs marked as such. It may be another model
    /// than the constructor's. If the last such call threw, the recording is of a failed pass.
    template <class Model, class... Arguments>
    auto forward(Model& model, const Arguments&... arguments) {
        beginCall(detail::moduleOf(model), {c10::IValue(arguments)...});
        try {
            auto result = call(model, arguments...);
            addOutputs(c10::IValue(result));
            return result;
        } catch (const std::exception& problem) {
            noteFailure(problem);
            throw;
        }
    }

    /// `optimizer.step(closure...)`, with its ops marked as the optimizer's.
    template <class Optimizer, class... Closure>
    void step(Optimizer& optimizer, const Closure&... closure) {
        setStepping(true);
        optimizer.step(closure...);
        setStepping(false);
    }

    Recording finish();

private:
    void beginCall(const torch::nn::Module& module, const std::vector<c10::IValue>& inputs);
    void noteFailure(const std::exception& problem);
    void addOutputs(const c10::IValue& result);
    void setStepping(bool isStepping);

    std::shared_ptr<Capture> capture_;
    std::vector<std::string> inputNames_;
    /// The other models, which are held so that no later one gets their address.
    std::vector<std::shared_ptr<const torch::nn::Module>> others_;
    std::map<std::string, std::size_t> othersByClass_;
    std::string error_;
    int exceptions_ = std::uncaught_exceptions();
};

} // namespace fusescope
