// Makes the tensors that `--input` describes.
#pragma once

#include "graph/protocol/messages.h"

#include <ATen/core/ivalue.h>

namespace fusescope {

/// What a model suggests for all its inputs.
struct InputHints {
    c10::ScalarType floatType = c10::kFloat;
    std::int64_t indexLimit = 2; ///< Integers below this are valid in every embedding.
};

/// One tensor for the argument `name`. Its dtype is the spec's, or else the example's, or else goes by the
/// name. Every loader makes its inputs here. Throws Error.
at::Tensor makeInput(const InputSpec& spec, const std::string& name, std::optional<c10::ScalarType> example,
                     const InputHints& hints);

/// What is known about the arguments of a model's forward().
struct Signature {
    std::vector<std::string> names;
    /// One per name: a default, or an example whose tensors give only their shapes and dtypes.
    std::vector<std::optional<c10::IValue>> examples;
    InputHints hints;
    std::size_t firstDefault = std::numeric_limits<std::size_t>::max(); ///< Among the examples.
};

/// The given inputs, by position or by name, with the examples for the rest. Throws Error.
std::vector<c10::IValue> makeInputs(const std::vector<InputSpec>& specs, const Signature& signature);

} // namespace fusescope
