// What the inspector says about a node, a candidate or a whole recording.
#pragma once

#include "graph/api/illustrator.h"

#include "ui/panels/sheet.h"

namespace fusescope {

/// `whole` is the recording's own index, whatever is shown of it.
QString describeRecording(const Shown& shown, const Index& whole);
/// `copies` is how many its box stands for. `addMore` adds what only the recording knows of an op or a layer.
QString describeNode(const Shown& shown, NodeId id, std::size_t copies = 1,
                     const std::function<void(Sheet&)>& addMore = {});
/// The totals of several ops and layers.
QString describeSeveral(const Shown& shown, std::vector<NodeId> nodes, bool hasCopies);

} // namespace fusescope
