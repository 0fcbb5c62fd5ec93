#include "graph/backends/backend.h"

#include "graph/backends/onednn.h"

namespace fusescope {

KernelOperands::KernelOperands(const Kernel& kernel, Body& body)
    : input{body.addRegister()}, residual(kernel.hasResidual ? Argument{body.addRegister()} : Argument()),
      weight{body.addRegister()}, bias(kernel.hasBias ? Argument{body.addRegister()} : Argument()) {}

std::optional<Taker> takerOf(const Kernel& kernel, const TensorType& result) {
    for (const Backend* backend : {&oneDnnBackend}) { // The preferred one first.
        if (auto offer = backend->offer(kernel, result)) {
            return Taker{*backend, std::move(*offer)};
        }
    }
    return std::nullopt;
}

bool needsKernel(OpKind kind, const TensorType& result) {
    return kind == OpKind::RmsNorm && !result.isOnAccelerator();
}

Body unfused(const Kernel& kernel, const Backend& backend) {
    Body body;
    const KernelOperands operands(kernel, body);
    body.calls.push_back(backend.product(kernel, operands, body.addRegister()));
    const auto inPlace = [&](OpKind kind, NamedArguments arguments) {
        arguments.emplace(arguments.begin(), "self",
                          Argument{.data = body.calls.back().results.front().to, .written = true});
        body.calls.push_back(Call::to(Callee(kind).inPlace(), std::move(arguments), body.addRegister()));
    };
    if (kernel.hasResidual) {
        inPlace(OpKind::Add, {{"other", operands.residual}});
    }
    inPlace(kernel.activation.kind, kernel.activation.settings);
    body.results = {body.calls.back().results.front().to};
    return body;
}

} // namespace fusescope
