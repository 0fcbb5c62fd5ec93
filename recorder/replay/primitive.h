// A convolution or a linear layer that is prepared once in oneDNN's own library, and then only run. torch's
// ops prepare it again in each call, which takes a third of mobilenet_v2's time.
#pragma once

#include "graph/core/call.h"

#include <ATen/core/Tensor.h>

namespace fusescope {

/// Those that a call lacks are undefined.
struct ProductTensors {
    at::Tensor input;
    at::Tensor residual;
    at::Tensor weight;
    at::Tensor bias;
};

struct Primitive {
    std::string layout; ///< Of its packed weight. Primitives that agree in it can share that.
    std::function<at::Tensor(const at::Tensor& weight)> pack;
    /// With a packed weight. It may be called from several threads at once.
    std::function<at::Tensor(const ProductTensors&)> run;
};

/// For a call of one of torch's oneDNN ops, on float32 tensors of these sizes. A convolution's result is
/// channels-last. Nothing if this build has no oneDNN of its own, or that has nothing for them.
std::optional<Primitive> primitiveFor(const Call& call, const ProductTensors& tensors);

} // namespace fusescope
