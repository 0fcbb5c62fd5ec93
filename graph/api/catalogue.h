// A recording's candidates as a person counts them: the same fusion in each repeated block is one.
#pragma once

#include "graph/fusion/plan/plan.h"

namespace fusescope {

enum class Shelf : std::uint8_t {
    Proposed, ///< The largest steps of the default plan that can run.
    Estimate, ///< And those that cannot.
    Group,
    Blocked,
    Other, ///< Smaller steps, and alternatives.
};

/// Candidates of one rule, on the same ops and lines in layers of one class. Blocked ones have one reason.
struct Family {
    Shelf shelf = Shelf::Proposed;
    std::string label;
    std::vector<std::size_t> members; ///< In the order of the pass.
    double traffic = 0;               ///< That they save, by estimate.
};

struct Catalogue {
    Catalogue(const Graph& recording, const Fusions& fusions);

    [[nodiscard]] const Family& familyOf(std::size_t candidate) const {
        return families[familyPlaces[candidate]];
    }
    /// The candidates that have this op, the largest first.
    [[nodiscard]] std::vector<std::size_t> holding(NodeId op) const;
    /// The first member of the family that comes next in the pass, or before, of those that a picture offers.
    [[nodiscard]] std::optional<std::size_t> beside(std::optional<std::size_t> candidate, bool forward) const;

    std::vector<Family> families;          ///< By shelf, and then the most valuable first.
    std::vector<std::size_t> familyPlaces; ///< By candidate.
    std::vector<std::size_t> tour;         ///< What `beside` steps through.
    std::vector<std::pair<NodeId, std::uint32_t>> byOp;
};

/// Where candidates of one family are: "h.0.mlp.act", "cell #3" for a later call, or "h.0–5.mlp.act ×6".
std::string placesText(const Graph& recording, const Fusions& fusions, std::span<const std::size_t> members);

/// A sentence on why an op is in no candidate.
std::string whyUnfused(const Graph& recording, const Fusions& fusions, NodeId op);

} // namespace fusescope
