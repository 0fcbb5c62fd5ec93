// `fusescope diff` as text and as JSON.
#pragma once

#include "graph/analysis/cost.h"
#include "graph/analysis/divergence.h"
#include "graph/core/files.h"
#include "graph/export/notes.h"

namespace fusescope {

/// "conv2d in layer1.0", or "layer1.0 (BasicBlock)".
std::string entryTitle(const Graph& before, const Graph& after, const Diff::Entry& entry);

Section changesSection(const Graph& before, const Graph& after, const Diff& diff);
/// What changed in the values, which may be null, and under torch.compile. The notes lead to ops of `after`.
Sections explainDiff(const Graph& before, const Graph& after, const ValueDiff* values);

void writeDiffText(Output& out, const Graph& before, const Graph& after, const Diff& diff,
                   const ValueDiff* values = nullptr);
void writeDiffJson(Output& out, const Graph& before, const Graph& after, const Diff& diff,
                   const ValueDiff* values = nullptr);

} // namespace fusescope
