// Which layers to open so that something can be seen.
#pragma once

#include "graph/api/illustrator.h"

namespace fusescope {

/// The node whose box shows this one: for a tensor without a box, the op that makes or first reads it.
NodeId standInFor(const Picture& picture, const Graph& recording, NodeId node);

/// For a layer whose ops have all been fused into another, its first op. Otherwise the node itself.
NodeId unlessFusedAway(const Picture& picture, const Graph& recording, NodeId node);

/// Opens in `view` the layers that hide these nodes of the recording, and returns whether it opened any. It
/// may take several turns of drawing and opening.
bool openAround(const Picture& picture, const std::vector<NodeId>& nodes, ViewOptions& view);
/// Likewise, but no further than it takes to draw the candidate's region whole. `ops` are the candidate's.
bool openAroundRegion(const Picture& picture, const Graph& recording, std::size_t candidate,
                      const std::vector<NodeId>& ops, ViewOptions& view);

/// The first frame of the region that stands for a candidate, or no id.
BoxId regionOf(const Picture& picture, std::size_t candidate);

/// Opens a closed box or closes an open one. With `deep`, all the layers inside it follow.
void toggleBox(const View& view, BoxId box, bool deep, ViewOptions& options);

} // namespace fusescope
