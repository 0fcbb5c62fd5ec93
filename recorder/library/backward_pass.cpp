#include "recorder/library/backward_pass.h"

#include "recorder/capture/operators.h"

#include <ATen/ops/ones.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <set>

namespace fusescope {
namespace {

using AutogradNode = torch::autograd::Node;

/// With those that it starts from. One of `stops` is listed, but not followed.
std::set<AutogradNode*> nodesBehind(std::vector<AutogradNode*> pending,
                                    const std::vector<const void*>& stops) {
    std::set<AutogradNode*> nodes;
    while (!pending.empty()) {
        AutogradNode* node = pending.back();
        pending.pop_back();
        if (node != nullptr && nodes.insert(node).second && std::ranges::count(stops, node) == 0) {
            std::ranges::for_each(node->next_edges(),
                                  [&](const auto& edge) { pending.push_back(edge.function.get()); });
        }
    }
    return nodes;
}

} // namespace

void runBackward(Capture& capture, const c10::IValue& result, const std::vector<const void*>& histories) {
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
    if (histories.empty()) {
        torch::autograd::backward(roots, seeds);
        return;
    }
    std::vector<AutogradNode*> starts;
    std::ranges::transform(roots, std::back_inserter(starts),
                           [](const at::Tensor& root) { return root.grad_fn().get(); });
    std::vector<AutogradNode*> callers;
    std::vector<at::Tensor> leaves;
    const std::set<AutogradNode*> own = nodesBehind(starts, histories);
    for (AutogradNode* node : own) {
        if (std::ranges::count(histories, node) > 0) {
            callers.push_back(node);
        } else if (const auto* leaf = dynamic_cast<const torch::autograd::AccumulateGrad*>(node)) {
            leaves.push_back(leaf->variable);
        }
    }
    // The caller's nodes run all the same if they lead to one of those leaves, or if there is none.
    const bool isCrossed =
        leaves.empty() || std::ranges::any_of(nodesBehind(callers, {}), [&](AutogradNode* node) {
            return own.contains(node) && std::ranges::count(callers, node) == 0;
        });
    torch::autograd::backward(roots, seeds, !callers.empty() && isCrossed, false,
                              callers.empty() ? std::vector<at::Tensor>() : leaves);
}

} // namespace fusescope
