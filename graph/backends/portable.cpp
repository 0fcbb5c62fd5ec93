#include "graph/backends/portable.h"

namespace fusescope {
namespace {

Call atenProduct(const Kernel& kernel, const KernelOperands& operands, Register result) {
    NamedArguments arguments{{"input", operands.input}, {"weight", operands.weight}, {"bias", operands.bias}};
    const std::optional<Kernel::Window>& window = kernel.convolution;
    if (!window) {
        return Call::to(OpKind::Linear, std::move(arguments), result);
    }
    arguments.insert(arguments.end(), {{"stride", Argument::list(window->stride)},
                                       {"padding", Argument::list(window->padding)},
                                       {"dilation", Argument::list(window->dilation)},
                                       {"groups", {window->groups}}});
    return Call::to({OpKind::Conv, window->stride.size() - 1}, std::move(arguments), result);
}

} // namespace

const Backend portableBackend{.name = "aten", .product = atenProduct};

} // namespace fusescope
