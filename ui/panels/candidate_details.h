// A candidate for the inspector: its ops before and after, with its reason or its proof.
#pragma once

#include "graph/api/draft.h"

#include <QString>

namespace fusescope {

/// `check` is null if the candidate was not run.
QString describeCandidate(const Graph& recording, const Draft& draft, std::size_t index, const Check* check);

} // namespace fusescope
