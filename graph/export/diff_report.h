// `fusescope diff` as text and as JSON.
#pragma once

#include "graph/analysis/cost.h"
#include "graph/analysis/diff.h"
#include "graph/core/files.h"

namespace fusescope {

/// "conv2d in layer1.0", or "layer1.0 (BasicBlock)".
std::string entryTitle(const Graph& before, const Graph& after, const Diff::Entry& entry);

void writeDiffText(Output& out, const Graph& before, const Graph& after, const Diff& diff);
void writeDiffJson(Output& out, const Graph& before, const Graph& after, const Diff& diff);

} // namespace fusescope
