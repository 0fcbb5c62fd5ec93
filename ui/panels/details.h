// What the inspector says about a node, a candidate or a whole recording.
#pragma once

#include "graph/api/illustrator.h"

#include <QString>

namespace fusescope {

QString describeRecording(const Shown& shown);
QString describeNode(const Shown& shown, NodeId id);

} // namespace fusescope
