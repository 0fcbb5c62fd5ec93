// Finds identical neighbours: stacked blocks, unrolled loops, banks of experts.
#pragma once

#include "graph/core/node_maps.h"
#include <array>

namespace fusescope {

/// `count` copies in a row of `period` siblings, starting with sibling number `first`.
struct Repeat {
    std::size_t first = 0;
    std::size_t period = 0;
    std::size_t count = 0;
    bool chained = false; ///< Each copy reads the one before; otherwise they are side by side.
};

/// Cuts a repeat where the `marks` of its copies differ. There is one for each of its ops, or none at all. A
/// copy that is like neither neighbour becomes a piece with a count of 1, and marks that alternate make a
/// piece with a longer period.
std::vector<Repeat> splitByMarks(const Repeat& repeat, std::size_t opsPerCopy,
                                 std::span<const std::uint32_t> marks);

/// Which sizes must be equal for ops to count as identical. Those of parameters always must.
enum class Sizes : std::uint8_t {
    All,
    Undecided, ///< All but those that the data decides, such as how many tokens an expert gets.
    None,      ///< None, but then layers must be calls of one and the same module.
};

/// Identical means the same layer classes, ops, arguments, shapes and wiring, compared in full.
/// Only parameters' names and values may differ. One thread may use it at a time.
class Repeats {
public:
    /// Nodes with different `marks` are never identical. There is one for each node, or none at all. They
    /// must outlive it.
    explicit Repeats(const Graph& graph, std::span<const std::uint8_t> marks = {});

    /// False if threads ran some of them at once.
    [[nodiscard]] bool ranInTurn(std::span<const NodeId> siblings) const;

    /// `siblings` are the ops, and the layers that hold ops, of one parent in order. Returns runs that
    /// do not overlap and are worth drawing once.
    [[nodiscard]] std::vector<Repeat> among(std::span<const NodeId> siblings, Sizes sizes) const;
    /// Whether two rows of siblings are identical but for sizes, and for what they read from elsewhere.
    [[nodiscard]] bool areAlike(std::span<const NodeId> a, std::span<const NodeId> b) const;

private:
    /// Equal for ops or layers that are identical but for wiring.
    using Classes = ByOpOrLayer<std::uint32_t>;

    [[nodiscard]] const Classes& classesFor(Sizes sizes) const;
    [[nodiscard]] Repeat measure(std::span<const NodeId> siblings, const Classes& classes, std::size_t first,
                                 std::size_t period) const;
    [[nodiscard]] bool wiredAlike(std::size_t start, std::size_t length, std::size_t copy,
                                  bool& chained) const;
    /// Whether what a copy reads from outside the run is the same tensor as for the two copies before, or one
    /// of its
    /// own that was made alike.
    [[nodiscard]] bool fedAlike(std::size_t start, std::size_t length, std::size_t copy) const;
    /// Which results of these ops are outputs, or are read from position `beyond` on, and by what. It is
    /// sorted.
    [[nodiscard]] std::vector<std::array<std::size_t, 3>> tapsOf(OpRange copy, std::size_t beyond) const;
    /// Equal for ops that are the same, in layers whose paths differ only in their numbers.
    [[nodiscard]] std::size_t placeOf(NodeId op) const;
    /// For each operand of an op, the position of the op that made it unless that is before `start`, and its
    /// slot.
    [[nodiscard]] std::vector<std::pair<std::optional<std::size_t>, std::uint32_t>>
    sourcesOf(std::size_t position, std::size_t start) const;

    const Graph& graph_;
    std::span<const std::uint8_t> marks_;
    mutable std::array<Classes, 3> classes_; ///< By Sizes, made when first needed.
    mutable bool decidesNoSize_ = false;     ///< So Sizes::Undecided is Sizes::All.
};

} // namespace fusescope
