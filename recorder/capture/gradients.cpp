#include "recorder/capture/gradients.h"

#include "recorder/capture/readings.h"
#include "recorder/capture/wrappers.h"

#include <ATen/functorch/BatchedTensorImpl.h> // It does not compile after the old vmap's, which comes next.
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/graph_task.h>

#include <cmath>
#include <map>

namespace fusescope {

void atEndOfBackward(std::function<void()> callback) {
    // The second callback comes after all that are queued during the pass, DDP's among them.
    torch::autograd::Engine::get_default_engine().queue_callback(
        [last = std::move(callback)] { torch::autograd::Engine::get_default_engine().queue_callback(last); });
}

void Gradients::note(const at::Tensor& leaf) {
    if (!leaf.is_leaf() || !leaf.grad().defined()) {
        return;
    }
    const Declared* parameter = tensors_.parameterOf(leaf);
    const std::shared_ptr<Memory> memory = storages_.memoryFor(leaf);
    if (parameter != nullptr || (memory && memory->use == Use::Parameter)) {
        storages_.setUse(leaf.grad(), Use::Gradient);
    }
    if (parameter != nullptr) {
        const double norm = measures_ ? normOf(innermost(host_, leaf.grad())).value_or(unknown) : unknown;
        const auto before = seen_.find(parameter);
        const std::optional<double> stepped = isStepping              ? norm
                                              : before != seen_.end() ? before->second.stepped
                                                                      : std::nullopt;
        seen_.insert_or_assign(parameter, Seen{WeakTensor(leaf.getIntrusivePtr()), norm, false, stepped});
    }
}

void Gradients::noteIfNew(const at::Tensor& leaf) {
    if (!leaf.is_leaf() || !leaf.grad().defined()) {
        return;
    }
    storages_.setUse(leaf.grad(), Use::Gradient);
    const std::shared_ptr<Memory> memory = storages_.memoryFor(leaf.grad());
    const Declared* parameter = tensors_.parameterOf(leaf);
    auto seen = seen_.find(parameter);
    if (parameter != nullptr && !(memory && memory->predatesPass) &&
        (seen == seen_.end() || (seen->second.isSpent && !isStepping))) {
        note(leaf);
        seen = seen_.find(parameter);
        if (memory && memory->writes.count() > 0) { // It may have been clipped since it was made.
            seen->second.norm = std::isfinite(seen->second.norm) ? unknown : seen->second.norm;
        }
    }
    if (seen != seen_.end()) {
        seen->second.isSpent = true;
        seen->second.stepped = seen->second.norm;
    }
}

void Gradients::noteCollective(std::function<void()> callback) {
    const int pass = torch::autograd::get_current_graph_task_id();
    if (measures_ && pass >= 0 && std::exchange(reducingPass_, pass) != pass) {
        atEndOfBackward(std::move(callback));
    }
}

/// A leaf that has no gradient any more, as under FSDP, was reduced into another. One that only other ranks
/// used is given a gradient too.
void Gradients::measureAgain() {
    std::vector<at::Tensor> leaves;
    for (auto& [parameter, seen] : seen_) {
        seen.norm = unknown;
        leaves.emplace_back(seen.leaf.lock());
    }
    const std::size_t known = leaves.size();
    for (const Declared& declared : declarations_.all()) {
        if (declared.origin == Origin::Parameter && !seen_.contains(&declared)) {
            leaves.emplace_back(declared.tensor.lock());
        }
    }
    for (std::size_t index = 0; index < leaves.size();
         ++index) { // Python may run, and other threads with it.
        const at::Tensor& leaf = leaves[index];
        if (!leaf.defined() || !leaf.is_leaf() || !leaf.grad().defined()) {
            continue;
        }
        if (const auto memory = storages_.memoryFor(leaf.grad());
            index < known || (memory && memory->writes.count() > 0)) {
            note(leaf);
        }
    }
}

void Gradients::write(FsrWriter& writer) const {
    if (seen_.empty()) {
        return;
    }
    std::map<std::string, Gradient> byName;
    for (const Declared& declared : declarations_.all()) {
        const auto seen = seen_.find(&declared);
        const auto tensor = declared.tensor.lock();
        if (seen != seen_.end()) {
            // A GradScaler skips the step if a gradient is not finite.
            const double last = seen->second.norm;
            byName.insert_or_assign(
                declared.name, Gradient{declared.name, true,
                                        std::isfinite(last) ? seen->second.stepped.value_or(last) : last});
        } else if (declared.origin == Origin::Parameter &&
                   (tensor ? tensor->requires_grad() : declared.requiresGrad)) {
            byName.try_emplace(declared.name, Gradient{declared.name, false, unknown});
        }
    }
    for (const auto& [name, gradient] : byName) {
        writer.gradient(gradient);
    }
}

} // namespace fusescope
