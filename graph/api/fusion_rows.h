// The rows of the window's list of fusions: shelves, their families, and those families' members.
#pragma once

#include "graph/api/draft.h"
#include "graph/api/finding.h"
#include "graph/api/measured.h"

namespace fusescope {

struct FusionRow {
    std::string title;
    std::string place;
    std::string reason; ///< Why it is blocked, or failed.
    std::string traffic;
    std::string result; ///< What was measured.
    bool failed = false;
    std::vector<std::size_t> members; ///< The candidates that it stands for.
    bool isTickable = false;
    bool isOpen = true; ///< At first, for a shelf.
    std::vector<FusionRow> children;
};

/// A bounded number of rows, for the candidates whose rule, label, place, reason or result `accepts` takes.
/// `proof` and `accepts` may be null. The rows do not depend on the draft's plan.
std::vector<FusionRow> fusionRows(const Graph& recording, const Draft& draft, const Proof* proof,
                                  const TextFilter& accepts);

/// For each row, and then for its children, how many of its members the draft ticks.
std::vector<std::size_t> ticksIn(const std::vector<FusionRow>& rows, const Draft& draft);

} // namespace fusescope
