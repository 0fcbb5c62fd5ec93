#include "recorder/library/script_declarations.h"

#include "recorder/capture/operators.h"
#include "recorder/library/script_steps.h"

#include <set>

namespace fusescope {
namespace {

namespace jit = torch::jit;

void declare(Capture& capture, const jit::Module& module, const std::string& path, ModuleId parent) {
    const void* key = module._ivalue().get();
    if (capture.moduleAt(key)) {
        return;
    }
    const bool training = !isFrozen(module) && module.is_training();
    const ModuleId id = capture.declareModule(key, {{path, className(module)}, parent, training});
    const std::string prefix = path.empty() ? "" : path + ".";
    capture.declarePacked(module._ivalue());
    const c10::ClassType& type = *module.type();
    for (std::size_t slot = 0; slot < type.numAttributes(); ++slot) {
        if (const c10::IValue& value = module._ivalue()->getSlot(slot); value.isTensor()) {
            const Origin unlearned = type.is_buffer(slot) ? Origin::Buffer : Origin::Held;
            capture.declareTensor(value.toTensor(), type.is_parameter(slot) ? Origin::Parameter : unlearned,
                                  prefix + type.getAttributeName(slot), id);
        }
    }
    for (const auto& child : module.named_children()) {
        declare(capture, child.value, prefix + child.name, id);
    }
}

/// None unless the node is a constant that is used. `optimize_for_inference` leaves a weight behind when it
/// has transposed it.
c10::IValue constantIn(const jit::Node& node) {
    if (!node.hasAttribute(c10::attr::value) || !node.hasUses()) {
        return {};
    }
    const jit::AttributeKind kind = node.kindOf(c10::attr::value);
    return kind == jit::AttributeKind::t      ? node.t(c10::attr::value)
           : kind == jit::AttributeKind::ival ? node.ival(c10::attr::value)
                                              : c10::IValue();
}

} // namespace

void declareScriptModel(Capture& capture, const jit::Module& module) {
    declare(capture, module, "", {});
    if (isFrozen(module)) {
        declareConstants(capture, module, capture.moduleAt(module._ivalue().get()));
    }
}

bool isFrozen(const jit::Module& module) {
    return !module.hasattr("training");
}

void declareConstants(Capture& capture, const jit::Module& module, ModuleId owner) {
    const std::string path = capture.pathOf(owner);
    capture.note((path.empty() ? "This TorchScript module" : "The TorchScript module '" + path + "'") +
                 " is frozen, so it has no layers and its parameters have no names. Its floating-point "
                 "constants count as its parameters.");
    const std::string stem = path + (path.empty() ? "constant" : ".constant");
    std::size_t count = 0;
    std::set<std::tuple<const void*, Shape, Shape>> seen; // Each method has its own tensor for one weight.
    const auto isNew = [&](const at::Tensor& tensor) {
        return !tensor.has_storage() || tensor.is_nested() ||
               seen.emplace(tensor.const_data_ptr(), tensor.sizes().vec(), tensor.strides().vec()).second;
    };
    const auto declareIn = [&](const jit::Node& node) {
        const c10::IValue value = constantIn(node);
        capture.declarePacked(value);
        forEachTensor(value, [&](const at::Tensor& tensor) {
            if (tensor.defined() && tensor.dim() > 0 && tensor.is_floating_point() && isNew(tensor)) {
                capture.declareTensor(tensor, Origin::Parameter, stem + std::to_string(count++), owner);
            }
        });
    };
    for (const jit::Method& method : module.get_methods()) {
        if (method.function().isGraphFunction()) {
            forEachNode(*method.graph()->block(), declareIn);
        }
    }
}

std::string className(const jit::Module& module) {
    const auto& name = module.type()->name();
    return name ? name->name() : "ScriptModule";
}

} // namespace fusescope
