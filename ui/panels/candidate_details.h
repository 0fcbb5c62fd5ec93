// Candidates in words: for the inspector, and for the card on the canvas.
#pragma once

#include "graph/api/draft.h"
#include "graph/api/index.h"
#include "graph/api/measured.h"
#include "ui/panels/sheet.h"

namespace fusescope {

/// `measured` may be null. The text has room for the inspector's drawing.
QString describeCandidate(const Index& indexed, const Draft& draft, std::size_t index,
                          const Measured* measured);
/// What and why in a few lines, with links to its steps and alternatives.
QString describeBriefly(const Graph& recording, const Draft& draft, std::size_t index,
                        const Measured* measured);

/// "fused", "proposed", "blocked", "estimate only", and so on.
std::string stateText(const Draft& draft, std::size_t index, const Measured* measured = nullptr);
/// The candidates that an op of the recording is in, or why it is in none.
void addFusionsOf(Sheet& sheet, const Graph& recording, const Draft& draft, NodeId op);

} // namespace fusescope
