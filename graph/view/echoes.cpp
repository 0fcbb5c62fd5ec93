#include "graph/view/echoes.h"

#include "graph/view/op_digest.h"

#include <algorithm>

namespace fusescope {
namespace {

/// Compares one copy with the copy before it.
class EchoFinder {
public:
    EchoFinder(const Graph& graph, std::span<const std::size_t> starts, std::size_t length, std::size_t copy)
        : graph_(graph), starts_(starts), length_(length), copy_(copy) {}

    [[nodiscard]] Echo at(std::size_t offset) const {
        const NodeId op = graph_.ops()[starts_[copy_] + offset];
        const NodeId earlier = graph_.ops()[starts_[copy_ - 1] + offset];
        const bool wires = graph_.op(op).folded == graph_.op(earlier).folded &&
                           std::ranges::equal(graph_.edgesInto(op), graph_.edgesInto(earlier),
                                              [&](const Edge& a, const Edge& b) {
                                                  return a.kind == b.kind && correspond(a.from, b.from);
                                              });
        return {wires, hasNumbersOf(graph_.op(op), graph_.op(earlier))};
    }

private:
    /// Whether a wire from `source` is drawn as the one from `earlier` is, whichever views are hidden.
    [[nodiscard]] bool correspond(NodeId source, NodeId earlier) const {
        while (source != earlier) {
            if (graph_.isOp(source) || graph_.isOp(earlier)) {
                return graph_.isOp(source) && graph_.isOp(earlier) && sharePlace(source, earlier);
            }
            if (isConstantLeaf(graph_, source) || isConstantLeaf(graph_, earlier)) {
                return isConstantLeaf(graph_, source) && isConstantLeaf(graph_, earlier);
            }
            const NodeId maker = graph_.tensor(source).producer;
            const NodeId other = graph_.tensor(earlier).producer;
            if (!maker || !other || !sharePlace(maker, other) ||
                source.index() - graph_.op(maker).firstResult.index() !=
                    earlier.index() - graph_.op(other).firstResult.index()) {
                return false;
            }
            if (!isPlainView(graph_, maker) && !isPlainView(graph_, other)) {
                return true;
            }
            if (isPlainView(graph_, maker) != isPlainView(graph_, other) ||
                isNoOp(graph_, maker) != isNoOp(graph_, other)) {
                return false;
            }
            source = graph_.firstOperand(maker);
            earlier = graph_.firstOperand(other);
        }
        return true;
    }

    /// Each is at the same offset, in its reader's own copy or in the one before that.
    [[nodiscard]] bool sharePlace(NodeId op, NodeId earlier) const {
        for (std::size_t back = 0; back < std::min<std::size_t>(copy_, 2); ++back) {
            const std::size_t offset = graph_.positionOf(op) - starts_[copy_ - back];
            if (offset < length_) {
                return graph_.positionOf(earlier) == starts_[copy_ - back - 1] + offset;
            }
        }
        return false;
    }

    [[nodiscard]] bool hasNumbersOf(const Op& op, const Op& earlier) const {
        const auto isAlike = [&](NodeId a, NodeId b) {
            return graph_.tensor(a).type == graph_.tensor(b).type;
        };
        for (std::size_t slot = 0; slot < op.resultCount; ++slot) {
            if (!isAlike(NodeId(op.firstResult.index() + slot), NodeId(earlier.firstResult.index() + slot))) {
                return false;
            }
        }
        return areEqual(op.arguments, earlier.arguments, isAlike);
    }

    const Graph& graph_;
    std::span<const std::size_t> starts_;
    std::size_t length_;
    std::size_t copy_;
};

} // namespace

std::vector<Echo> echoesOf(const Graph& graph, std::span<const std::size_t> starts, std::size_t length) {
    std::vector<Echo> echoes;
    echoes.reserve((starts.size() - 1) * length);
    for (std::size_t copy = 1; copy < starts.size(); ++copy) {
        const EchoFinder finder(graph, starts, length, copy);
        for (std::size_t offset = 0; offset < length; ++offset) {
            echoes.push_back(finder.at(offset));
        }
    }
    return echoes;
}

} // namespace fusescope
