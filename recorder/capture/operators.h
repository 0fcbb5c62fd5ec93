// What the recorder works out once per operator, and how it turns arguments into values.
#pragma once

#include "graph/core/fsr_writer.h"
#include "graph/ops/op.h"

#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/flat_hash_map.h>

namespace fusescope {

using Values = std::span<const c10::IValue>;

struct Operator {
    struct Argument {
        std::optional<c10::IValue> fallback;
        c10::TypeKind kind = c10::TypeKind::AnyType; ///< Without Optional around it.
        bool written = false;
        bool writtenWhenActive = false;
        bool isSwitch = false;
    };

    Schema schema;
    SchemaId id; ///< Given when it is first recorded.

    std::vector<Argument> arguments;
    std::vector<std::size_t> packed; ///< The arguments that hold packed weights.
    std::size_t returnCount = 0;
    bool seeded = false;
    bool changesOnlyMetadata = false;
    bool mayBeActive = false; ///< Only then is isActive worth asking.

    /// For a boxed call, as TorchScript makes, an event holds the caller's whole stack. These take
    /// the op's own values off its top.
    [[nodiscard]] Values inputsOf(const at::RecordFunction& event) const;
    [[nodiscard]] Values outputsOf(const at::RecordFunction& event) const;

    /// Whether this call draws random numbers, or updates its state: false for dropout in eval mode.
    [[nodiscard]] bool isActive(Values inputs) const;
    /// Whether this call is a `to` that names only the dtype and the device that its tensor has.
    [[nodiscard]] bool convertsNothing(Values inputs) const;
};

class Operators {
public:
    /// Null for an event that is not an operator, such as an `autograd.Function`.
    Operator* find(const at::RecordFunction& event);

private:
    ska::flat_hash_map<const char*, std::unique_ptr<Operator>>
        byName_; ///< Each overload has its own copy of the name.
};

/// False for undefined tensors, and for the Python numbers that torch wraps as tensors.
bool isRealTensor(const at::Tensor& tensor);

/// Visits the tensors inside a list, a tuple or a dict, in order and at any depth.
void forEachTensorInside(const c10::IValue& value, c10::function_ref<void(const at::Tensor&)> visit);

/// Likewise, or the value itself if it is a tensor.
void forEachTensor(const c10::IValue& value, const auto& visit) {
    if (value.isTensor()) {
        visit(value.toTensor());
    } else if (value.isPtrType()) {
        forEachTensorInside(value, visit);
    }
}

/// `nodeOf` is asked for the node of each real tensor.
Value toValue(const c10::IValue& value, const Operator::Argument& argument,
              c10::function_ref<NodeId(const at::Tensor&)> nodeOf);

} // namespace fusescope
