#include "graph/api/comparing.h"

namespace fusescope {

ViewOptions withChanges(ViewOptions options, const std::shared_ptr<const Diff>& diff, bool isAfter) {
    options.changes = {diff, &(isAfter ? diff->after : diff->before).changes};
    return options;
}

void openChanges(ViewOptions& options, const Graph& before, const Graph& after, const Diff& diff) {
    constexpr std::size_t few = 3;
    for (const Diff::Entry& entry : diff.entries | std::views::take(few)) {
        const Graph& own = entry.after ? after : before;
        const Graph& other = entry.after ? before : after;
        for (NodeId layer = own.parent(entry.after ? entry.after : entry.before); layer;
             layer = own.parent(layer)) {
            options.opened[keyOf(own, layer)] = true;
            if (const NodeId twin = (entry.after ? diff.after : diff.before).counterparts[layer.index()]) {
                options.opened[keyOf(other, twin)] = true;
            }
        }
    }
}

} // namespace fusescope
