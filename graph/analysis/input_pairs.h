// Tells which inputs of two passes may be each other's counterparts.
#pragma once

#include "graph/core/graph.h"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

namespace fusescope {

class InputPairs {
public:
    InputPairs(const Graph& first, const Graph& second);

    /// Where the names leave it open, an input stays with the first that it is paired with.
    bool pair(NodeId a, NodeId b);

private:
    struct Input {
        std::string_view name;
        std::size_t place;
    };
    struct Side {
        explicit Side(const Graph& graph) {
            for (const Terminal& input : graph.info().inputs) {
                given.emplace(input.tensor, Input{input.name, names.size()});
                names.insert(input.name);
            }
        }
        [[nodiscard]] bool isUnique() const { return std::ranges::adjacent_find(names) == names.end(); }

        std::multiset<std::string_view> names;
        std::unordered_multimap<NodeId, Input> given;
        std::unordered_map<NodeId, NodeId> partners;
    };

    [[nodiscard]] bool mayPair(NodeId a, NodeId b) const;
    [[nodiscard]] bool mayPair(Input a, Input b) const;

    std::array<Side, 2> sides_;
    bool goesByName_ = false;
};

} // namespace fusescope
