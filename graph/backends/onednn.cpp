#include "graph/backends/onednn.h"

namespace fusescope {
namespace {

/// An activation as oneDNN is told of it.
struct PostOp {
    std::string name = "none";
    Argument::List scalars{
        Argument()}; ///< Never empty, because torch.export cannot save an empty list there.
    Argument algorithm;
};

std::optional<PostOp> postOpOf(const Kernel::Activation& activation) {
    Argument::List settings;
    for (const auto& [name, setting] : activation.settings) {
        settings.push_back(setting);
    }
    const std::string name = meaningOf(activation.kind).name; // oneDNN has torch's names for most.
    switch (activation.kind) {
    case OpKind::Unlisted:
        return PostOp();
    case OpKind::Relu:
    case OpKind::Sigmoid:
    case OpKind::Tanh:
    case OpKind::Hardswish:
    case OpKind::Hardsigmoid:
        return PostOp{name};
    case OpKind::Silu:
        return PostOp{"swish"};
    case OpKind::Relu6:
        return PostOp{meaningOf(OpKind::Hardtanh).name, {{0.0}, {6.0}}};
    case OpKind::Hardtanh:
    case OpKind::LeakyRelu:
        return PostOp{name, settings};
    case OpKind::Gelu:
        return PostOp{.name = name, .algorithm = settings.empty() ? Argument() : settings.front()};
    default:
        return std::nullopt;
    }
}

NamedArguments productArguments(const Kernel& kernel, const KernelOperands& operands) {
    NamedArguments arguments{{"X", operands.input}, {"W", operands.weight}, {"B", operands.bias}};
    if (const std::optional<Kernel::Window>& window = kernel.convolution) {
        arguments.insert(arguments.end(), {{"padding", Argument::list(window->padding)},
                                           {"stride", Argument::list(window->stride)},
                                           {"dilation", Argument::list(window->dilation)},
                                           {"groups", {window->groups}}});
    }
    return arguments;
}

Call withPostOp(const Kernel& kernel, const KernelOperands& operands, const PostOp& postOp, Register result) {
    NamedArguments arguments = productArguments(kernel, operands);
    arguments.insert(
        arguments.end(),
        {{"attr", {postOp.name}}, {"scalars", {postOp.scalars}}, {"algorithm", postOp.algorithm}});
    return Call::to(kernel.convolution ? OpKind::OneDnnConv : OpKind::OneDnnLinear, std::move(arguments),
                    result);
}

Call withResidual(const Kernel& kernel, const KernelOperands& operands, const PostOp& postOp,
                  Register result) {
    NamedArguments arguments = productArguments(kernel, operands);
    arguments.emplace(arguments.begin() + 1, "other", operands.residual);
    if (!kernel.convolution) {
        arguments.emplace_back("attr", Argument{meaningOf(OpKind::Add).name});
        return Call::to(OpKind::OneDnnLinearAdd, std::move(arguments), result);
    }
    arguments.insert(arguments.end(),
                     {{"binary_attr", {meaningOf(OpKind::Add).name}},
                      {"alpha", {}},
                      {"unary_attr", postOp.name == PostOp().name ? Argument() : Argument{postOp.name}},
                      {"unary_scalars", {Argument::List()}},
                      {"unary_algorithm", {}}});
    return Call::to(OpKind::OneDnnConvAdd, std::move(arguments), result);
}

/// oneDNN clips with max and min, which pass over a NaN.
std::string nanCaveat(const Kernel::Activation& function) {
    const bool isFlat = function.kind == OpKind::LeakyRelu && !function.settings.empty() &&
                        function.settings.front().second.number() == 0;
    const OpKind activation = isFlat ? OpKind::Relu : function.kind;
    switch (activation) {
    case OpKind::Relu:
        return "The fused ReLU turns NaN into 0.";
    case OpKind::Relu6:
    case OpKind::Hardtanh:
    case OpKind::Hardsigmoid:
        return "The fused " + meaningOf(activation).name + " turns NaN into an end of its range.";
    default:
        return {};
    }
}

std::optional<Backend::Offer> oneDnnOffer(const Kernel& kernel, const TensorType& result) {
    const std::optional<PostOp> postOp = postOpOf(kernel.activation);
    const bool mayFollowSum = kernel.activation.kind == OpKind::Unlisted ||
                              (kernel.convolution && kernel.activation.kind == OpKind::Relu);
    if (!postOp || (kernel.hasResidual && !mayFollowSum)) {
        return std::nullopt;
    }
    Body body;
    const KernelOperands operands(kernel, body);
    const bool onCpu = result.device == "cpu";
    // The meta kernel takes every result to be channels-last, which one of three axes cannot be.
    const bool savable = !kernel.convolution || kernel.convolution->stride.size() > 1;
    if (kernel.hasResidual) { // That op has no meta kernel, which torch.export needs.
        return Backend::Offer{.call = withResidual(kernel, operands, *postOp, body.addRegister()),
                              .runs = onCpu && result.dtype == "float32" && savable,
                              .savable = false,
                              .caveat = savable ? nanCaveat(kernel.activation) : ""};
    }
    return Backend::Offer{
        .call = withPostOp(kernel, operands, *postOp, body.addRegister()),
        .runs = onCpu && (result.dtype == "float32" || (kernel.convolution && result.dtype == "bfloat16")),
        .savable = savable,
        .posesAsChannelsLast = kernel.convolution.has_value(),
        .caveat = savable ? nanCaveat(kernel.activation) : ""};
}

Call oneDnnProduct(const Kernel& kernel, const KernelOperands& operands, Register result) {
    return withPostOp(kernel, operands, {}, result);
}

} // namespace

const Backend oneDnnBackend{"oneDNN", oneDnnOffer, oneDnnProduct};

} // namespace fusescope
