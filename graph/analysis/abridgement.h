// A recording with the middle of each long stretch left out.
#pragma once

#include "graph/analysis/stretches.h"

namespace fusescope {

struct Abridgement {
    static constexpr std::size_t keptCopies = 16; ///< Of a stretch: half from each end.
    static constexpr std::size_t seamCopy = keptCopies / 2;

    /// What is left of a stretch. Its indices are those of the abridged graph.
    struct Cut {
        std::size_t first = 0;
        std::size_t period = 0;
        std::size_t omitted = 0; ///< Copies.
        std::size_t offset = 0;  ///< How many nodes earlier cuts left out.

        /// Which of the kept copies a node is in. It is keptCopies or more for a node that is in none.
        [[nodiscard]] std::size_t copyOf(NodeId id) const { return (id.index() - first) / period; }
        [[nodiscard]] std::size_t seam() const { return first + (seamCopy * period); }
        [[nodiscard]] std::size_t gap() const { return omitted * period; }
    };

    /// Nothing unless that leaves out half of the nodes, and at least `fewestOmitted` of them.
    static std::optional<Abridgement> of(const Graph& recording, std::size_t fewestOmitted);

    /// The cut whose kept copies hold a node, or null.
    [[nodiscard]] const Cut* cutAround(NodeId id) const;
    [[nodiscard]] RecordedId inRecording(NodeId id) const;

    /// Of what the recording says about the pass, it has only the facts, the inputs and the outputs.
    std::shared_ptr<const Graph> graph;
    std::vector<Cut> cuts;
};

} // namespace fusescope
