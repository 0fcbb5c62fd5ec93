#include "recorder/library/module_declarations.h"

#include <torch/nn/module.h>

namespace fusescope {

std::string cppClassName(const torch::nn::Module& module) {
    std::string name = module.name().substr(0, module.name().find('<'));
    name.erase(0, name.find_last_of(':') + 1);
    constexpr std::string_view suffix = "Impl";
    return name.ends_with(suffix) && name != suffix ? name.substr(0, name.size() - suffix.size()) : name;
}

void declareCppModule(Capture& capture, const torch::nn::Module& module, const std::string& path,
                      ModuleId parent) {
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
        declareCppModule(capture, *child.value(), prefix + child.key(), id);
    }
}

void declareWatchedModule(Capture& capture, const torch::nn::Module& module, const std::string& path) {
    declareCppModule(capture, module, path);
    for (const auto& parameter : module.named_parameters()) {
        if (const at::Tensor& own = parameter.value();
            own.defined() && own.is_leaf() && own.grad().defined()) {
            const std::string name = (path.empty() ? "" : path + ".") + parameter.key() + ".grad";
            capture.declareTensor(own.grad(), Origin::Held, name, {});
            capture.setUse(own.grad(), Use::Gradient);
        }
    }
}

} // namespace fusescope
