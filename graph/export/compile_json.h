// What torch.compile did, as JSON. docs/formats.md lists the fields.
#pragma once

#include "graph/export/json_parts.h"

namespace fusescope {

json::Json compileJson(const Compiled& compiled);

/// Null unless both were compiled.
json::Json compileChangesJson(const Graph& before, const Graph& after);

} // namespace fusescope
