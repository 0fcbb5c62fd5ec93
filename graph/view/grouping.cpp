#include "graph/view/grouping.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

namespace fusescope {
namespace {

/// Keeps the children of each frame in an order in which every link runs forward, while sets of them become
/// one.
class SiblingOrder {
public:
    explicit SiblingOrder(const View& view)
        : before_(view.boxes.size()), after_(view.boxes.size()), place_(view.boxes.size()) {
        std::vector<std::uint32_t> depth(view.boxes.size());
        for (const BoxId id : view.ids() | std::views::drop(1)) {
            depth[id.index()] = depth[view[id].parent.index()] + 1;
        }
        for (const Link& link : view.links) {
            for (BoxId to : link.to) {
                BoxId from = link.from;
                while (view[from].parent != view[to].parent) {
                    BoxId& deeper = depth[from.index()] >= depth[to.index()] ? from : to;
                    deeper = view[deeper].parent;
                }
                after_[from.index()].push_back(to);
                before_[to.index()].push_back(from);
            }
        }
        sort();
    }

    /// Splits siblings into runs that can each be one box, and makes them so.
    void contract(std::vector<BoxId> siblings, std::vector<std::vector<BoxId>>& runs) {
        std::ranges::sort(siblings);
        double low = -1;
        auto high = static_cast<double>(place_.size());
        for (const BoxId box : siblings) {
            for (const BoxId other : before_[box.index()]) {
                low =
                    std::ranges::binary_search(siblings, other) ? low : std::max(low, place_[other.index()]);
            }
            for (const BoxId other : after_[box.index()]) {
                high = std::ranges::binary_search(siblings, other) ? high
                                                                   : std::min(high, place_[other.index()]);
            }
        }
        const auto placeOf = [&](BoxId box) { return place_[box.index()]; };
        const double last = placeOf(std::ranges::max(siblings, {}, placeOf));
        const double shared = low < last && last < high ? last : std::midpoint(low, high);
        if (siblings.size() == 1 || (low < shared && shared < high)) {
            std::ranges::for_each(
                siblings, [&](BoxId box) { place_[box.index()] = siblings.size() == 1 ? last : shared; });
            runs.push_back(std::move(siblings));
            return;
        }
        std::ranges::sort(siblings, {}, placeOf);
        const auto middle = siblings.begin() + (std::ssize(siblings) / 2);
        contract({siblings.begin(), middle}, runs);
        contract({middle, siblings.end()}, runs);
    }

private:
    /// As near to the order of the pass as the links allow. Boxes on a cycle, which threads can make, go
    /// first.
    void sort() {
        std::vector<std::size_t> waiting(place_.size());
        std::priority_queue<BoxId, std::vector<BoxId>, std::greater<>> ready;
        for (std::size_t index = 0; index < place_.size(); ++index) {
            waiting[index] = before_[index].size();
            if (waiting[index] == 0) {
                ready.emplace(index);
            }
        }
        for (std::size_t next = 0; !ready.empty(); ++next) {
            const BoxId box = ready.top();
            ready.pop();
            place_[box.index()] = static_cast<double>(next);
            for (const BoxId reader : after_[box.index()]) {
                if (--waiting[reader.index()] == 0) {
                    ready.push(reader);
                }
            }
        }
    }

    std::vector<std::vector<BoxId>> before_;
    std::vector<std::vector<BoxId>> after_;
    std::vector<double> place_;
};

/// Makes the boxes anew with a frame before the first of each run, so that a parent still comes before its
/// children.
std::vector<BoxId> insertFrames(View& view, const std::vector<std::vector<BoxId>>& runs) {
    std::vector<Box> old = std::exchange(view.boxes, {});
    std::vector<std::size_t> runOf(old.size(), runs.size());
    for (std::size_t run = 0; run < runs.size(); ++run) {
        std::ranges::for_each(runs[run], [&](BoxId box) { runOf[box.index()] = run; });
    }
    std::vector<BoxId> frames(runs.size());
    std::vector<BoxId> moved(old.size());
    const auto append = [&](Box box, BoxId parent) {
        const BoxId id(view.boxes.size());
        box.parent = parent;
        box.children.clear();
        view.boxes.push_back(std::move(box));
        if (parent) {
            view.boxes[parent.index()].children.push_back(id);
        }
        return id;
    };
    const auto renumber = [&](BoxId& id) { id = id ? moved[id.index()] : id; };
    view.boxes.reserve(old.size() + runs.size());
    for (std::size_t index = 0; index < old.size(); ++index) {
        BoxId parent = old[index].parent;
        renumber(parent);
        if (const std::size_t run = runOf[index]; run < runs.size()) {
            parent = frames[run] = frames[run] ? frames[run] : append({.kind = BoxKind::Region}, parent);
        }
        moved[index] = append(std::move(old[index]), parent);
    }
    std::ranges::for_each(view.opBoxes, renumber);
    std::ranges::for_each(view.tensorBoxes | std::views::values, renumber);
    for (Link& link : view.links) {
        renumber(link.from);
        std::ranges::for_each(link.to, renumber);
    }
    return frames;
}

} // namespace

std::vector<std::vector<BoxId>> frameTogether(View& view, const std::vector<std::vector<BoxId>>& sets) {
    SiblingOrder order(view);
    std::vector<std::vector<BoxId>> runs;
    std::vector<std::size_t> setOf; // By run.
    for (std::size_t set = 0; set < sets.size(); ++set) {
        std::map<BoxId, std::vector<BoxId>> byParent;
        std::ranges::for_each(sets[set], [&](BoxId box) { byParent[view[box].parent].push_back(box); });
        for (std::vector<BoxId>& siblings : byParent | std::views::values) {
            order.contract(std::move(siblings), runs);
        }
        setOf.resize(runs.size(), set);
    }
    std::vector<std::vector<BoxId>> frames(sets.size());
    for (std::size_t run = 0; const BoxId frame : insertFrames(view, runs)) {
        frames[setOf[run++]].push_back(frame);
    }
    std::ranges::for_each(frames, std::ranges::sort);
    return frames;
}

} // namespace fusescope
