// What a rule may ask of a back end: a convolution or a linear layer with more arithmetic inside it. Rules
// name no back end, and each back end is one file of this folder.
#pragma once

#include "graph/core/call.h"

#include <optional>
#include <span>
#include <string>

namespace fusescope {

/// activation(product(input, weight) + bias + residual). Its operands are those tensors that it has, in the
/// order input, residual, weight, bias.
struct Kernel {
    struct Activation {
        OpKind kind = OpKind::Unlisted; ///< Unlisted for none.
        NamedArguments settings;        ///< Its arguments after the tensor.
    };
    /// Each has one size for each spatial axis.
    struct Window {
        Shape stride;
        Shape padding;
        Shape dilation;
        std::int64_t groups = 1;
    };

    std::optional<Window> convolution; ///< Unset for a linear layer.
    bool hasResidual = false;
    bool hasBias = false;
    Activation activation;
};

/// The registers of a Kernel's operands, in a new body. Those that it lacks are None.
struct KernelOperands {
    KernelOperands(const Kernel& kernel, Body& body);

    Argument input;
    Argument residual;
    Argument weight;
    Argument bias;
};

/// The tensors that a kernel has, in the order of its registers.
template <class Id>
std::vector<Id> inKernelOrder(Id input, Id residual, Id weight, Id bias) {
    std::vector operands{input, residual, weight, bias};
    std::erase(operands, Id());
    return operands;
}

struct Backend {
    /// What it says of a kernel without running it.
    struct Offer {
        Call call;           ///< The one op that a picture shows, on the registers of KernelOperands.
        bool runs = false;   ///< For this dtype and device. Otherwise the gain is an estimate.
        bool savable = true; ///< torch.export takes `call`. Otherwise a file has the kernel as aten ops.
        bool posesAsChannelsLast = false; ///< torch.export takes its result to be so, whatever it is.
        std::string caveat;
    };

    std::string_view name;
    /// Nothing for a kernel that it has no op for. Null for a back end that fuses nothing.
    std::optional<Offer> (*offer)(const Kernel& kernel, const TensorType& result) = nullptr;
    /// The kernel's convolution or linear layer alone, with its bias.
    Call (*product)(const Kernel& kernel, const KernelOperands& operands, Register result) = nullptr;
};

struct Taker {
    const Backend& backend;
    Backend::Offer offer;
};

/// The first back end that has an op for the kernel.
std::optional<Taker> takerOf(const Kernel& kernel, const TensorType& result);

/// Whether torch runs this op as the several that it stands for, so that only a generated kernel makes it
/// one.
bool needsKernel(OpKind kind, const TensorType& result);

/// The kernel as the back end's product, followed by the sum and the activation as aten ops.
Body unfused(const Kernel& kernel, const Backend& backend);

} // namespace fusescope
