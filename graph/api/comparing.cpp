#include "graph/api/comparing.h"

namespace fusescope {

Differences::Differences(const Graph& before, const Graph& after)
    : diff(std::make_shared<const Diff>(before, after)) {
    if (!hasSketches(before) || !hasSketches(after)) {
        return;
    }
    values = std::make_shared<const ValueDiff>(before, after, *diff);
    for (const bool isAfter : {false, true}) {
        Heat heat{Heat::Kind::Error};
        for (const ValueDiff::Pair& pair : values->pairs) {
            const NodeId op = (isAfter ? after.tensor(pair.after) : before.tensor(pair.before)).producer;
            if (op) {
                heat.amounts.emplace_back(op, pair.error);
            }
        }
        heat.parting = !values->first ? NodeId() : isAfter ? values->first->after : values->first->before;
        errors_.at(isAfter ? 1 : 0) = std::make_shared<const Heat>(std::move(heat));
    }
}

ViewOptions Differences::colouring(ViewOptions options, bool isAfter) const {
    options.changes = {diff, &(isAfter ? diff->after : diff->before).changes};
    options.heat = errors_.at(isAfter ? 1 : 0);
    options.colourBy = ColourBy::Category;
    return options;
}

void Differences::openChanges(ViewOptions& options, const Graph& before, const Graph& after) const {
    if (values && values->first) {
        options.openAround(before, values->first->before);
        options.openAround(after, values->first->after);
        return;
    }
    constexpr std::size_t few = 3;
    for (const Diff::Entry& entry : diff->entries | std::views::take(few)) {
        const Graph& own = entry.after ? after : before;
        const Graph& other = entry.after ? before : after;
        for (NodeId layer = own.parent(entry.after ? entry.after : entry.before); layer;
             layer = own.parent(layer)) {
            options.opened[keyOf(own, layer)] = true;
            if (const NodeId twin = (entry.after ? diff->after : diff->before).counterparts[layer.index()]) {
                options.opened[keyOf(other, twin)] = true;
            }
        }
    }
}

} // namespace fusescope
