// What the inspector says about a node, a candidate or a whole recording.
#pragma once

#include "graph/api/illustrator.h"

#include "ui/panels/sheet.h"

namespace fusescope {

QString describeRecording(const Shown& shown);
/// `copies` is how many its box stands for. `addFusions` adds a section to an op's details.
QString describeNode(const Shown& shown, NodeId id, std::size_t copies = 1,
                     const std::function<void(Sheet&)>& addFusions = {});
/// The totals of several ops and layers.
QString describeSeveral(const Shown& shown, std::vector<NodeId> nodes, bool hasCopies);

} // namespace fusescope
