// The user's choices among a recording's fusions at one moment, and what was measured of them.
#pragma once

#include "graph/api/choices.h"
#include "graph/fusion/plan/proof.h"

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace fusescope {

/// One state of the choices, with the sums that the window shows. It never changes.
struct Draft {
    static std::shared_ptr<const Draft> of(Choices choices);

    [[nodiscard]] const Fusions& fusions() const { return *choices.fusions; }

    Choices choices;
    std::vector<RuleTotals> totals;
    std::size_t opsAfter = 0;
    std::size_t opsAfterRunnable = 0;
    bool isDefault = false;
};

/// What a worker measured, which holds for each candidate for as long as it is listed.
struct Measured {
    std::shared_ptr<const Draft> draft; ///< With the plan that the proof left.
    Proof proof;

    struct RuleResult {
        std::size_t passed = 0;
        std::size_t failed = 0;
        double before = 0; ///< Seconds, if it was timed.
        double after = 0;
    };
    std::map<std::string, RuleResult> byRule;

    static Measured of(std::shared_ptr<const Fusions> fusions, Proof proof);
};

} // namespace fusescope
