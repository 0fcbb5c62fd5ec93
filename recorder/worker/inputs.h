// Makes the tensors that `--input` describes.
#pragma once

#include "recorder/worker/job.h"

#include <ATen/core/ivalue.h>

namespace fusescope {

/// What is known about the arguments of a model's forward().
struct Signature {
    std::vector<std::string> names;
    /// One per name: a default, or an example whose tensors give only their shapes and dtypes.
    std::vector<std::optional<c10::IValue>> examples;
    c10::ScalarType floatType = c10::kFloat;
    std::int64_t indexLimit = 2; ///< Integers below this are valid in every embedding.
};

/// The job's inputs, by position or by name, with the examples for the rest. Throws Error.
std::vector<c10::IValue> makeInputs(const Job& job, const Signature& signature);

} // namespace fusescope
