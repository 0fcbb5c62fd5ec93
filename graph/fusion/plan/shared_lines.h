// Which source lines of an edit also run where that edit does not hold.
#pragma once

#include "graph/fusion/plan/plan.h"

#include <set>

namespace fusescope {

/// An edit is right for the calls in which its rule matched alike. The same lines may also run with another
/// branch, with other numbers, or as a helper of other code.
class SharedLines {
public:
    /// For the expressions of one rule.
    SharedLines(const Graph& recording, const Fusions& fusions, std::string_view rule);

    [[nodiscard]] std::set<SiteId> of(const Candidate& candidate) const;

private:
    const Graph& recording_;
    std::set<std::pair<SiteId, std::string_view>> shared_; ///< With the code of the edit.
};

} // namespace fusescope
