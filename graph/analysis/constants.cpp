#include "graph/analysis/constants.h"

namespace fusescope {

Constants::Constants(const Graph& graph, const Aliases& aliases)
    : varies_(graph.size()), fromInput_(graph.size()) {
    for (const NodeId id : graph.ids()) {
        bool fromInput = false;
        bool varies = false;
        if (graph.isOp(id)) {
            varies = graph.op(id).random;
        } else if (graph.isTensor(id)) {
            const Origin origin = graph.tensor(id).origin;
            const bool isState =
                origin == Origin::Parameter || origin == Origin::Buffer || origin == Origin::Held;
            fromInput = origin == Origin::Input;
            varies = isState && !aliases.writers(id).empty();
        }
        for (const Edge& edge : graph.edgesInto(id)) {
            if (edge.kind != EdgeKind::Order) {
                fromInput = fromInput || fromInput_[edge.from.index()];
                varies = varies || varies_[edge.from.index()];
            }
        }
        fromInput_[id.index()] = fromInput;
        varies_[id.index()] = varies || fromInput;
        if (!firstEscape_ && fromInput && graph.isOp(id) &&
            (graph.op(id).leak == Leak::Number || graph.op(id).leak == Leak::Memory)) {
            firstEscape_ = id;
        }
    }
}

} // namespace fusescope
