// A flat graph can have a million wires in one frame, and sorting them by comparison grows faster than that.
#pragma once

#include <numeric>
#include <vector>

namespace fusescope {

/// A stable sort in linear time, for numbers below `limit`.
template <class Item, class NumberOf>
void sortByNumber(std::vector<Item>& items, std::size_t limit, const NumberOf& numberOf) {
    std::vector<std::size_t> starts(limit + 1);
    for (const Item& item : items) {
        ++starts[numberOf(item) + 1];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<Item> sorted(items.size());
    for (const Item& item : items) {
        sorted[starts[numberOf(item)]++] = item;
    }
    items = std::move(sorted);
}

} // namespace fusescope
