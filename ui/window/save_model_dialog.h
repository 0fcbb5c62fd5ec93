// Asks how the fused model is to be saved.
#pragma once

#include "graph/core/graph.h"
#include "launch/proving.h"

#include <functional>

class QWidget;

namespace fusescope {

/// Offers each axis that the recording's inputs name as one that may have any size. `warning` is shown above,
/// unless it is empty. It returns at once, and calls back if the user goes on.
void askHowToSave(QWidget* parent, const Graph& recording, const std::string& warning,
                  const std::function<void(ProofOptions)>& then);

} // namespace fusescope
