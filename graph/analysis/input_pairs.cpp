#include "graph/analysis/input_pairs.h"

namespace fusescope {

InputPairs::InputPairs(const Graph& first, const Graph& second) : sides_{Side(first), Side(second)} {
    const auto& [one, other] = sides_;
    goesByName_ =
        one.isUnique() && other.isUnique() &&
        (std::ranges::includes(one.names, other.names) || std::ranges::includes(other.names, one.names));
}

bool InputPairs::pair(NodeId a, NodeId b) {
    auto& [one, other] = sides_;
    if (goesByName_ || one.given.count(a) > 1 || other.given.count(b) > 1) {
        return mayPair(a, b);
    }
    if (mayPair(a, b) && !one.partners.contains(a) && !other.partners.contains(b)) {
        one.partners[a] = b;
        other.partners[b] = a;
    }
    return one.partners.contains(a) && one.partners.at(a) == b;
}

/// A tensor that is given twice has two names.
bool InputPairs::mayPair(NodeId a, NodeId b) const {
    const auto [begin, end] = sides_[0].given.equal_range(a);
    const auto [otherBegin, otherEnd] = sides_[1].given.equal_range(b);
    return begin == end || otherBegin == otherEnd || std::any_of(begin, end, [&](const auto& one) {
               return std::any_of(otherBegin, otherEnd,
                                  [&](const auto& other) { return mayPair(one.second, other.second); });
           });
}

/// Unless one pass has all the names of the other, some inputs may have been renamed.
bool InputPairs::mayPair(Input a, Input b) const {
    const auto& [one, other] = sides_;
    if (goesByName_ || (a.name == b.name && one.isUnique() && other.isUnique())) {
        return a.name == b.name;
    }
    const bool areNew = !other.names.contains(a.name) && !one.names.contains(b.name);
    return a.place == b.place || (areNew && one.names.size() != other.names.size());
}

} // namespace fusescope
