// Finds the items in an area without looking at all of them.
#pragma once

#include "graph/layout/geometry.h"

namespace fusescope {

/// Bounds each run of 16 items, each run of 16 such runs, and so on. Items keep their order, which in a
/// layout already follows the flow. A few items get no tree at all.
class RectTree {
public:
    RectTree() = default;

    template <class RectOf>
    RectTree(std::size_t count, const RectOf& rectOf) : count_(count) {
        for (; count > 4 * fanOut; count = levels_.back().size()) {
            std::vector<Rect> level((count + fanOut - 1) / fanOut);
            for (std::size_t i = 0; i < count; ++i) {
                const Rect rect = levels_.empty() ? rectOf(i) : levels_.back()[i];
                level[i / fanOut] = i % fanOut == 0 ? rect : level[i / fanOut].united(rect);
            }
            levels_.push_back(std::move(level));
        }
    }

    /// Calls `item` with the position of each item that may touch `area`, in order. It first offers each
    /// run's bounds to `whole`, and passes over the run if that returns true.
    template <class Item, class Whole>
    void visit(const Rect& area, const Item& item, const Whole& whole) const {
        visit(levels_.size(), 0, levels_.empty() ? count_ : levels_.back().size(), area, item, whole);
    }

    template <class Item>
    void visit(const Rect& area, const Item& item) const {
        visit(area, item, [](const Rect&) { return false; });
    }

private:
    static constexpr std::size_t fanOut = 16;

    template <class Item, class Whole>
    void visit(std::size_t level, std::size_t begin, std::size_t end, const Rect& area, const Item& item,
               const Whole& whole) const {
        for (std::size_t i = begin; i < std::min(end, level == 0 ? count_ : levels_[level - 1].size()); ++i) {
            if (level == 0) {
                item(i);
            } else if (const Rect& bounds = levels_[level - 1][i];
                       bounds.grown(1).intersects(area) && !whole(bounds)) {
                visit(level - 1, i * fanOut, (i + 1) * fanOut, area, item, whole);
            }
        }
    }

    std::size_t count_ = 0;
    std::vector<std::vector<Rect>> levels_;
};

} // namespace fusescope
