// What the selected boxes of a canvas stand for.
#pragma once

#include "graph/core/ids.h"

#include <QString>

#include <optional>
#include <vector>

namespace fusescope {

class Canvas;

/// The recording's ops and layers. A fold stands for its first copy.
std::vector<NodeId> recordedSelection(const Canvas& canvas);

/// The inspector's text if the selection is a card, or more than one box.
std::optional<QString> describeSeveralSelected(const Canvas& canvas);

} // namespace fusescope
