// What a worker measured, which holds for each candidate for as long as it is listed.
#pragma once

#include "graph/fusion/plan/proof.h"

namespace fusescope {

struct Measured : KeptProof {
    Measured(KeptProof kept, const Fusions& fusions);

    std::shared_ptr<const FusedTimes> times;
};

/// What was measured of some candidates together, each with its smaller steps.
struct Tested {
    Tested(const Fusions& fusions, const Proof& proof, std::span<const std::size_t> candidates);

    /// "1.32× faster", "within noise", "verified", "2 failed", or an empty string if none was run.
    [[nodiscard]] std::string text() const;

    std::size_t passed = 0;
    std::size_t failed = 0;
    double before = 0; ///< Seconds, of those that were timed.
    double after = 0;
    bool differs = false; ///< Some step measurably helps or hurts.
};

} // namespace fusescope
