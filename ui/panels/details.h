// What the inspector says about a node, a candidate or a whole recording, as rich text. Users' text
// is escaped. A link's address is the number of a node of the graph that was described.
#pragma once

#include "graph/fusion/plan.h"

#include <QString>

namespace fusescope {

QString describeRecording(const Graph& graph);
QString describeNode(const Graph& graph, NodeId id);
/// Its links go through `shownAs`, to the nodes of the picture.
QString describeCandidate(const Graph& recording, const Candidate& candidate,
                          const std::vector<NodeId>& shownAs);

} // namespace fusescope
