// Carries a plan, and then its proof, between two recordings of one model: its own pass, and that of its
// exported graph, in which a library may have taken other steps.
#pragma once

#include "graph/fusion/plan/proof.h"

namespace fusescope {

class Transfer {
public:
    /// Pairs candidates by key or, failing that, by their rule and the name of their last op.
    Transfer(const Graph& own, const Fusions& ownFusions, const Graph& other, const Fusions& otherFusions);

    /// The counterparts of a plan's candidates, as far as they make a plan.
    [[nodiscard]] Plan there(const Plan& plan) const;
    /// The other recording's proof in the keys of `asked`, less the candidates that did not run there.
    [[nodiscard]] Proof back(Proof proof, const Plan& asked) const;

private:
    const Fusions& own_;
    const Fusions& other_;
    std::map<CandidateKey, CandidateKey> counterparts_;
    std::map<RecordedId, RecordedId> ownOps_; ///< By op of the other recording.
};

} // namespace fusescope
