// The little that every picture asks of every op, packed so that a million of them are read in a millisecond.
#pragma once

#include "graph/analysis/constants.h"

namespace fusescope {

struct OpDigest {
    struct Traits {
        Category category;
        bool isView : 1;
        bool isFolded : 1;
        bool runs : 1;   ///< In every pass.
        bool varies : 1; ///< It lets input-dependent data out of torch.
    };
    struct ParameterRead {
        std::uint32_t position = 0;
        NodeId parameter;
        std::uint32_t firstSince = 0; ///< No op from this position on has read it before.
    };

    OpDigest(const Graph& graph, const Constants& constants);

    /// Whether all that an op reads is constant, or was made from this position on, even behind views.
    [[nodiscard]] bool readsOnlySince(std::size_t op, std::size_t position) const {
        return earliest_[op] > position;
    }
    [[nodiscard]] std::span<const ParameterRead> readsIn(OpRange range) const;

    std::vector<Traits> traits; ///< By position.

private:
    std::vector<std::uint32_t> earliest_; ///< By position. It counts from 1, and 0 is before the pass.
    std::vector<ParameterRead> reads_;
};

/// A parameter, a buffer or the like, or what was folded from those.
bool isConstantLeaf(const Graph& graph, NodeId tensor);

/// A view that depends on nothing but its operand. A wire may start before it.
bool isPlainView(const Graph& graph, NodeId op);

} // namespace fusescope
