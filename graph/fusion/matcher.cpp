#include "graph/fusion/matcher.h"

#include "graph/core/text.h"

#include <algorithm>
#include <format>

namespace fusescope {
namespace {

std::string resultOf(const Graph& graph, NodeId op) {
    const bool isConvolution = graph.meaning(op).category == Category::Convolution;
    return std::format("{}'s result", isConvolution ? "the convolution" : shortName(graph.name(op)));
}

} // namespace

NodeId Matcher::producer(NodeId tensor) const {
    NodeId op = tensor ? graph_.tensor(tensor).producer : NodeId();
    while (op && isNoOp(graph_, op)) {
        op = graph_.tensor(graph_.firstOperand(op)).producer;
    }
    return op;
}

NodeId Matcher::take(NodeId tensor) {
    const NodeId wanted = producer(tensor);
    for (NodeId op; op != wanted; tensor = graph_.firstOperand(op)) {
        op = graph_.tensor(tensor).producer;
        if (!has(op)) {
            ops_.insert(std::ranges::upper_bound(ops_, op), op);
        }
    }
    return wanted;
}

bool Matcher::has(NodeId op) const {
    return std::ranges::binary_search(ops_, op);
}

const TensorType& Matcher::resultType() const {
    return graph_.type(graph_.op(ops_.back()).firstResult);
}

Verdict Matcher::obstacle() const {
    for (const NodeId op : ops_) {
        if (graph_.op(op).outcome != Outcome::Returned || graph_.op(op).resultCount == 0) {
            return Refusal{std::format("{} did not finish", mention(graph_, op)), op};
        }
        if (Verdict verdict = outsideWrite(op)) {
            return verdict;
        }
    }
    for (const NodeId op : ops_) {
        if (Verdict verdict = outsideReader(op)) {
            return verdict;
        }
    }
    return std::nullopt;
}

/// The fused op reads its operands later than `op` did, so they must not change in between.
Verdict Matcher::outsideWrite(NodeId op) const {
    Verdict verdict;
    const auto check = [&](NodeId tensor, const std::string& what) {
        NodeId writer = op;
        while ((writer = context_.aliases.writerBetween(tensor, writer, ops_.back())) && has(writer)) {
        }
        if (writer && !verdict) {
            verdict =
                Refusal{std::format("{} writes to {} in between", mention(graph_, writer), what), writer};
        }
    };
    graph_.op(op).forEachOperand(
        [&](NodeId operand) { check(operand, std::format("an operand of {}", shortName(graph_.name(op)))); });
    for (const NodeId result : graph_.results(op)) {
        check(result, resultOf(graph_, op));
    }
    return verdict;
}

/// Only the last op's first result survives, so nothing outside may need any other.
Verdict Matcher::outsideReader(NodeId op) const {
    for (const NodeId result : graph_.results(op)) {
        if (op == ops_.back() && result == graph_.op(op).firstResult) {
            continue;
        }
        if (graph_.isOutput(result)) {
            return Refusal{resultOf(graph_, op) + " is also returned by the model", op};
        }
        for (const Edge& edge : graph_.edgesFrom(result)) {
            if (!graph_.isOp(edge.to)) {
                return Refusal{resultOf(graph_, op) + " is also reached through another tensor on its memory",
                               op};
            }
            if (!has(edge.to)) {
                const bool leaves = graph_.op(edge.to).leak != Leak::None;
                return Refusal{std::format("{} {} {}", resultOf(graph_, op),
                                           leaves ? "leaves torch through" : "is also read by",
                                           mention(graph_, edge.to)),
                               edge.to};
            }
        }
    }
    return std::nullopt;
}

Verdict Matcher::requireConstant(NodeId op, std::initializer_list<std::string_view> arguments) const {
    for (const std::string_view name : arguments) {
        const NodeId tensor = graph_.argument(op, name).tensor();
        if (!tensor) {
            continue;
        }
        const std::string what = std::format("the {} of {}", name, mention(graph_, op));
        if (context_.constants.dependsOnInput(tensor)) {
            return Refusal{what + " depends on the model's input", graph_.tensor(tensor).producer};
        }
        // A write after the tensor's own producer is one that its node does not show.
        const std::span<const NodeId> writers = context_.aliases.writers(tensor);
        const NodeId made = graph_.tensor(tensor).producer;
        if (!writers.empty() &&
            (!made || writers.back() > made || !context_.constants.isConstant(writers.back()))) {
            return Refusal{std::format("{} is changed by {}", what, mention(graph_, writers.back())),
                           writers.back()};
        }
        if (!context_.constants.isConstant(tensor)) {
            return Refusal{what + " differs from pass to pass", made};
        }
    }
    return std::nullopt;
}

Verdict Matcher::requireOneDtype() const {
    const TensorType& result = resultType();
    Verdict verdict;
    for (const NodeId op : ops_) {
        graph_.op(op).forEachOperand([&](NodeId operand) {
            const TensorType& type = graph_.type(operand);
            if (!verdict && (type.dtype != result.dtype || type.device != result.device)) {
                verdict = Refusal{
                    std::format("{} reads {} on {}, but the result is {} on {}; convert the model instead "
                                "of mixing them, as autocast does",
                                mention(graph_, op), type.dtype, type.device, result.dtype, result.device),
                    op};
            }
        });
    }
    return verdict;
}

} // namespace fusescope
