// The record that holds a Compilation. Each struct comes after its length, so that it can gain fields.
#pragma once

#include "graph/core/compilation.h"
#include "graph/core/fsr_bytes.h"
#include "graph/core/fsr_fields.h"

namespace fusescope {

fsr::Bytes compilationFields(const Compilation& compilation);

/// Throws InvalidGraph if it refers to anything that `graph` or it itself lacks.
Compilation readCompilation(fsr::Fields& in, const Graph& graph);

} // namespace fusescope
