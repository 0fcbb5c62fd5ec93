// All that there is to say of torch.compile and of training, for a recording or for one of its nodes.
#pragma once

#include "graph/analysis/findings.h"
#include "graph/export/notes.h"

namespace fusescope {

/// Of the section that says what is alive at the peak of a training step.
constexpr const char* peakTitle = "Memory at its peak";

/// `room` is the memory that the largest batch is wanted for.
Sections explainRecording(const Graph& graph, const Findings& findings, std::optional<double> room = {});
/// Nothing for a tensor.
Sections explainNode(const Graph& graph, const Findings& findings, NodeId node);

/// A bar for each bin, between the least and the greatest value. Empty if there are no bins.
std::string histogramText(const Statistics& statistics);

} // namespace fusescope
