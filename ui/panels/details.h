// What the inspector says about a node, a candidate or a whole recording.
#pragma once

#include "ui/document/illustrator.h"
#include "ui/document/work.h"

#include <QString>

namespace fusescope {

QString describeRecording(const Shown& shown);
QString describeNode(const Shown& shown, NodeId id);
/// `check` is null if the candidate was not run.
QString describeCandidate(const Graph& recording, const Draft& draft, std::size_t index, const Check* check);

} // namespace fusescope
