// `diff --values`, in words and as JSON.
#pragma once

#include "graph/analysis/divergence.h"
#include "graph/export/json_parts.h"
#include "graph/export/notes.h"

namespace fusescope {

/// Its notes lead to ops of `after`.
Section valuesSection(const Graph& before, const Graph& after, const ValueDiff& values);

/// Adds `first_divergence` and `values`.
void addValues(json::Json& root, const Graph& before, const Graph& after, const ValueDiff& values);

} // namespace fusescope
