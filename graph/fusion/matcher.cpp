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

Verdict firstOf(std::initializer_list<Verdict> verdicts) {
    const auto* first = std::ranges::find_if(verdicts, &Verdict::has_value);
    return first != verdicts.end() ? *first : std::nullopt;
}

Matcher::Matcher(const Context& context, const Found& found)
    : context_(context), graph_(context.graph), ops_(found.ops) {
    std::ranges::sort(ops_);
    ops_.erase(std::ranges::unique(ops_).begin(), ops_.end());
    for (const auto& [name, tensor] : found.tensors) {
        kept_.push_back(tensor);
    }
}

NodeId Matcher::producer(NodeId tensor) const {
    return tensor ? graph_.tensor(behindNoOps(graph_, tensor)).producer : NodeId();
}

NodeId Matcher::take(NodeId tensor) {
    const NodeId wanted = producer(tensor);
    std::erase(kept_, tensor);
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
    for (const NodeId tensor : kept_) {
        if (const NodeId op = graph_.tensor(tensor).producer; has(op)) {
            return Refusal{resultOf(graph_, op) + " is used a second time in the pattern", op};
        }
    }
    for (const NodeId op : ops_) {
        if (graph_.op(op).outcome != Outcome::Returned || graph_.op(op).resultCount == 0) {
            return Refusal{std::format("{} did not finish", mention(graph_, op)), op};
        }
        if (Verdict verdict = firstOf({outsideWrite(op), lostWrite(op)})) {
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

/// The fused op writes nothing in place. So `op` may only overwrite a tensor from outside the pattern
/// if it is the pattern's last, and nothing else can see that memory.
Verdict Matcher::lostWrite(NodeId op) const {
    const NodeId target = graph_.firstOperand(op);
    if (!target || !graph_.op(op).arguments.front().written) {
        return std::nullopt;
    }
    NodeId maker = graph_.tensor(target).producer;
    while (has(maker) && graph_.firstOperand(maker) && (isView(graph_, maker) || writes(graph_, maker))) {
        maker = graph_.tensor(graph_.firstOperand(maker)).producer;
    }
    if (has(maker)) {
        return std::nullopt;
    }
    const auto leavesNoAlias = [&](const Edge& edge) {
        return has(edge.to) ||
               (graph_.isOp(edge.to) && !isView(graph_, edge.to) && graph_.op(edge.to).leak != Leak::Memory);
    };
    const bool unshared = op == ops_.back() && maker && maker == graph_.tensor(target).producer &&
                          !isView(graph_, maker) && !writes(graph_, maker) &&
                          std::ranges::all_of(graph_.edgesFrom(target), leavesNoAlias) &&
                          std::ranges::count(graph_.edgesFrom(op), EdgeKind::Write, &Edge::kind) == 0;
    return unshared ? Verdict()
                    : Refusal{mention(graph_, op) +
                                  " overwrites a tensor that is in use elsewhere; use its out-of-place form",
                              op};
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

Verdict Matcher::requireFixedNumbers(const std::vector<NodeId>& ops) const {
    for (const NodeId op : ops) {
        if (const NodeId escape = context_.constants.escapeBefore(op)) {
            return Refusal{std::format("the numbers given to {} may come from {}", mention(graph_, op),
                                       mention(graph_, escape)),
                           escape};
        }
    }
    return std::nullopt;
}

Verdict Matcher::requireOneDtype(NodeId except) const {
    const TensorType& result = resultType();
    Verdict verdict;
    for (const NodeId op : ops_) {
        graph_.op(op).forEachOperand([&](NodeId operand) {
            const TensorType& type = graph_.type(operand);
            // Tracing turns a number into a float64 or int64 tensor without axes, which promotes nothing.
            const bool isNumber = type.shape.empty() && !result.shape.empty() &&
                                  !graph_.tensor(operand).producer && kept_.empty();
            if (!verdict && operand != except && !isNumber &&
                (type.dtype != result.dtype || type.device != result.device)) {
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
