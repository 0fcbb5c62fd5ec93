// Runs a call as oneDNN has prepared it. A product's weight is packed, and packed again whenever it has
// changed.
#pragma once

#include "recorder/replay/primitive.h"
#include "recorder/replay/witness.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <map>

namespace fusescope {

class PackedCall {
public:
    /// `call` must outlive it.
    PackedCall(const Call& call, c10::OperatorHandle op) : call_(call), op_(std::move(op)) {}

    /// As the op does with its arguments. It may be called from several threads at once.
    void run(std::vector<c10::IValue>& stack);

private:
    struct Weight;

    /// Each is false if the op itself must still run on the stack.
    bool attend(std::vector<c10::IValue>& stack) const;
    bool multiply(std::vector<c10::IValue>& stack);
    std::shared_ptr<const Primitive> primitiveOf(const ProductTensors& tensors);
    at::Tensor packed(const at::Tensor& weight, const Primitive& primitive);
    [[nodiscard]] Primitive torchsOwn(const ProductTensors& tensors) const;

    const Call& call_;
    c10::OperatorHandle op_;
    std::map<Shape, std::shared_ptr<const Primitive>> primitives_; ///< By the operands' sizes.
    /// Dynamo gives one graph to every module of a class, so a call may meet many.
    std::map<Witness::Place, std::shared_ptr<Weight>> weights_;
};

} // namespace fusescope
