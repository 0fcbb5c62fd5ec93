#include "recorder/replay/missed_result.h"

#include "graph/lower/from_graph.h"
#include "recorder/replay/comparison.h"
#include "recorder/replay/trial.h"
#include "recorder/replay/unfilled.h"

#include <algorithm>
#include <map>

namespace fusescope {
namespace {

/// Gives each draw of the first pass the state that its like had in a later one, whose nodes stop at
/// `end`. One that the later pass does not make gets a new state, so that it shows if its numbers were kept.
void drawAsLater(const Graph& first, KeptPass& kept, const Graph& later, const KeptPass& keptLater,
                 NodeId end) {
    const auto keyOf = [](const Graph& graph, NodeId op) {
        const NodeId result = graph.op(op).firstResult;
        return std::pair(graph.name(op), result ? graph.type(result).shape : Shape());
    };
    std::map<std::pair<std::string, Shape>, std::vector<at::Tensor>> states;
    for (const NodeId op : keptLater.ops) {
        if (op < end && keptLater.randomness.contains(op)) {
            states[keyOf(later, op)].push_back(keptLater.randomness.at(op).state);
        }
    }
    for (const NodeId op : kept.ops | std::views::reverse) {
        const auto draw = kept.randomness.find(op);
        if (draw == kept.randomness.end()) {
            continue;
        }
        if (std::vector<at::Tensor>& left = states[keyOf(first, op)]; !left.empty()) {
            draw->second.state = left.back();
            left.pop_back();
        } else {
            at::Generator other = draw->second.generator.clone();
            other.set_current_seed(other.current_seed() + 1 + op.index());
            draw->second.state = other.get_state();
        }
    }
}

} // namespace

std::string missedResult(const std::shared_ptr<const Graph>& first, const KeptPass& keptFirst,
                         const Graph& later, const KeptPass& keptLater, PassStart end) try {
    const Program program = programOfPass(Stage::of(first), keptFirst.aliasOffsets);
    const double tolerance = toleranceFor(*first, first->ops(), true);
    const auto gives = [&](const Tensors& sources, const KeptPass& kept, std::span<const at::Tensor> wanted) {
        return std::ranges::equal(
            Executable(program, sources, kept).run(), wanted,
            [&](const at::Tensor& a, const at::Tensor& b) { return relativeError(a, b) <= tolerance; });
    };
    const Tensors own = sourcesFor(program, keptFirst);
    Tensors other = own;
    for (std::size_t i = 0; const Terminal& input : first->info().inputs) {
        other[input.tensor] = keptLater.sources.at(later.info().inputs.at(i++).tensor);
    }
    KeptPass redrawn = keptFirst;
    drawAsLater(*first, redrawn, later, keptLater, NodeId(end.node));
    if (gives(other, redrawn, std::span(keptLater.outputs).first(end.output))) {
        return {};
    }
    if (!gives(own, keptFirst, keptFirst.outputs) || unfilledSourceIn(Executable(program, own, keptFirst))) {
        return {}; // Verifying refuses it, and says more.
    }
    return "returns what the first one's ops do not give. A global variable may keep a value from the first "
           "call, or a kernel that is not registered with torch.library may write to a tensor";
} catch (const std::exception&) {
    return {}; // Verifying says why it cannot be replayed.
}

} // namespace fusescope
