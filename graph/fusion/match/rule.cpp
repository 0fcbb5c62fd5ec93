#include "graph/fusion/match/rule.h"

namespace fusescope {

Finder atEachOp(std::optional<Match> (*match)(const Context& context, NodeId op)) {
    return [match](const Context& context, std::span<const NodeId> ops) {
        std::vector<Match> matches;
        for (const NodeId id : ops) {
            const Op& op = context.graph.op(id);
            if (auto found = !op.folded && op.resultCount > 0 ? match(context, id) : std::nullopt) {
                matches.push_back(std::move(*found));
            }
        }
        return matches;
    };
}

} // namespace fusescope
