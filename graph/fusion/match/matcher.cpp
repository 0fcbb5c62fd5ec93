#include "graph/fusion/match/matcher.h"

#include "graph/analysis/cost.h"
#include "graph/analysis/traffic.h"
#include "graph/core/node_text.h"
#include "graph/fusion/match/feeders.h"

#include <algorithm>
#include <fmt/format.h>
#include <utility>

namespace fusescope {
namespace {

/// What the ops that a rewrite runs before its last hand to each other. Whether a `reshape` or a `contiguous`
/// copies depends on strides that only the kernel knows, so those are taken to be free.
double trafficAddedBy(const Rewrite& rewrite) {
    double bytes = 0;
    double ofLast = 0;
    for (const Rewrite::Step& step : rewrite.steps()) {
        if (step.kind == Rewrite::Step::Kind::Run && step.schema.meaning.category != Category::Reshaping) {
            bytes += std::exchange(ofLast, 0);
            std::ranges::for_each(step.results,
                                  [&](const TensorType& type) { ofLast += 2 * byteCount(type); });
        }
    }
    return bytes;
}

std::optional<Refusal> varyingSize(const Graph& graph, NodeId op) {
    return takesSize(graph, op)
               ? std::optional(Refusal{mention(graph, op) +
                                           " depends on a size or a number that differs from call to call",
                                       op})
               : std::nullopt;
}

} // namespace

std::optional<Refusal> firstRefusal(std::initializer_list<std::optional<Refusal>> checks) {
    const auto* first = std::ranges::find_if(checks, [](const auto& refusal) { return refusal.has_value(); });
    return first != checks.end() ? *first : std::nullopt;
}

std::string resultOf(const Graph& graph, NodeId op) {
    const bool isConvolution = graph.meaning(op).category == Category::Convolution;
    return fmt::format("{}'s result", isConvolution ? "the convolution" : shortName(graph.name(op)));
}

Refusal readElsewhere(const Graph& graph, NodeId op, NodeId reader) {
    if (!graph.isOp(reader)) {
        return {resultOf(graph, op) + " is also reached through another tensor on its memory", op};
    }
    const bool leaves = graph.op(reader).leak != Leak::None;
    return {fmt::format("{} {} {}", resultOf(graph, op), leaves ? "leaves torch through" : "is also read by",
                        mention(graph, reader)),
            reader};
}

Matcher::Matcher(const Context& context, std::vector<NodeId> ops)
    : context_(context), graph_(context.graph), ops_(std::move(ops)) {
    std::ranges::sort(ops_);
    ops_.erase(std::ranges::unique(ops_).begin(), ops_.end());
}

Matcher::Matcher(const Context& context, const Found& found) : Matcher(context, found.ops) {
    for (const auto& [name, tensor] : found.tensors) {
        kept_.push_back(tensor);
    }
}

NodeId Matcher::producer(NodeId tensor, Through through) const {
    return tensor ? graph_.tensor(behind(graph_, tensor, through)).producer : NodeId();
}

NodeId Matcher::take(NodeId tensor, Through through) {
    const NodeId wanted = producer(tensor, through);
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

std::optional<Refusal> Matcher::requireOutside(const std::vector<NodeId>& tensors) const {
    for (const NodeId tensor : tensors) {
        if (const NodeId op = graph_.tensor(tensor).producer; has(op)) {
            return Refusal{resultOf(graph_, op) + " is used a second time in the pattern", op};
        }
    }
    return std::nullopt;
}

std::optional<Refusal> Matcher::obstacle() const {
    if (auto refusal = requireOutside(kept_)) {
        return refusal;
    }
    if (!graph_.argument(ops_.back(), "out").isNone()) {
        return Refusal{mention(graph_, ops_.back()) + " writes its result into another tensor; drop out=",
                       ops_.back()};
    }
    std::optional<Refusal> refusal = unmovable();
    for (const NodeId op : ops_) {
        refusal = refusal ? refusal : varyingSize(graph_, op);
        refusal = refusal ? refusal : lostWrite(op);
    }
    for (const NodeId op : ops_) {
        refusal = refusal ? refusal : outsideReader(op);
    }
    return refusal;
}

/// Every op moves to where the last one is, so it must pass nothing that has to come after it.
std::optional<Refusal> Matcher::unmovable() const {
    if (auto refusal = crossedWrite()) {
        return refusal;
    }
    for (const NodeId op : ops_) {
        for (const Edge& edge : graph_.edgesFrom(op)) {
            if (edge.kind != EdgeKind::Data && edge.to < ops_.back() && !has(edge.to)) {
                const bool isOp = graph_.isOp(edge.to);
                return Refusal{fmt::format("{} must run before {}, which comes in between",
                                           mention(graph_, op),
                                           isOp ? mention(graph_, edge.to) : "a read of its memory"),
                               isOp ? edge.to : op};
            }
        }
    }
    return std::nullopt;
}

std::optional<Refusal> Matcher::crossedWrite() const {
    std::map<StorageId, NodeId> lastWriters; // From outside the pattern, before its last op.
    const auto writerAfter = [&](NodeId op, NodeId tensor) {
        const std::span<const NodeId> writers = context_.aliases.writers(tensor);
        if (writers.empty()) {
            return NodeId();
        }
        const auto [known, isNew] = lastWriters.try_emplace(graph_.tensor(tensor).storage);
        for (auto next = std::ranges::lower_bound(writers, ops_.back());
             isNew && !known->second && next != writers.begin(); --next) {
            known->second = has(*std::prev(next)) ? NodeId() : *std::prev(next);
        }
        return known->second && known->second > op ? known->second : NodeId();
    };
    for (const NodeId op : ops_) {
        if (graph_.op(op).outcome != Outcome::Returned) {
            return Refusal{fmt::format("{} did not finish", mention(graph_, op)), op};
        }
        NodeId writer;
        graph_.op(op).forEachOperand(
            [&](NodeId operand) { writer = writer ? writer : writerAfter(op, operand); });
        const bool toOperand = static_cast<bool>(writer);
        for (const NodeId result : graph_.results(op)) {
            writer = writer ? writer : writerAfter(op, result);
        }
        if (writer) {
            return Refusal{fmt::format("{} writes to {} in between", mention(graph_, writer),
                                       toOperand ? fmt::format("an operand of {}", shortName(graph_.name(op)))
                                                 : resultOf(graph_, op)),
                           writer};
        }
    }
    return std::nullopt;
}

/// A kernel writes nothing in place. So `op` may only overwrite a tensor from outside the pattern if
/// nothing else can see that memory.
std::optional<Refusal> Matcher::lostWrite(NodeId op) const {
    const NodeId target = graph_.firstOperand(op);
    if (!target || !graph_.op(op).arguments.front().written) {
        return std::nullopt;
    }
    NodeId maker = graph_.tensor(target).producer;
    while (has(maker) && isView(graph_, maker)) {
        maker = graph_.tensor(graph_.firstOperand(maker)).producer;
    }
    if (has(maker)) {
        return std::nullopt;
    }
    const auto leavesNoAlias = [&](const Edge& edge) {
        return has(edge.to) ||
               (graph_.isOp(edge.to) && !isView(graph_, edge.to) && graph_.op(edge.to).leak != Leak::Memory);
    };
    const bool unshared = maker && maker == graph_.tensor(target).producer && !isView(graph_, maker) &&
                          !writes(graph_, maker) &&
                          std::ranges::all_of(graph_.edgesFrom(target), leavesNoAlias) &&
                          std::ranges::count(graph_.edgesFrom(op), EdgeKind::Write, &Edge::kind) == 0;
    return unshared ? std::optional<Refusal>()
                    : Refusal{mention(graph_, op) +
                                  " overwrites a tensor that is in use elsewhere; use its out-of-place form",
                              op};
}

/// Only the last op's first result survives, so nothing outside may need any other.
std::optional<Refusal> Matcher::outsideReader(NodeId op, NodeId until) const {
    for (const NodeId result : graph_.results(op)) {
        if (op == ops_.back() && result == graph_.op(op).firstResult) {
            continue;
        }
        if (graph_.isOutput(result) && !until) {
            return Refusal{resultOf(graph_, op) + " is also returned by the model", op};
        }
        for (const Edge& edge : graph_.edgesFrom(result)) {
            if (!has(edge.to) && edge.to < until) {
                return readElsewhere(graph_, op, edge.to);
            }
        }
    }
    return std::nullopt;
}

std::optional<Refusal> Matcher::requireConstant(NodeId op,
                                                std::initializer_list<std::string_view> arguments) const {
    for (const std::string_view name : arguments) {
        const NodeId tensor = graph_.argument(op, name).tensor();
        if (!tensor) {
            continue;
        }
        const auto refuse = [&](const std::string& fault, NodeId obstacle) {
            return Refusal{fmt::format("the {} of {} {}", name, mention(graph_, op), fault), obstacle};
        };
        const NodeId made = graph_.tensor(tensor).producer;
        if (context_.constants.dependsOnInput(tensor)) {
            return refuse("depends on the model's input", made);
        }
        // A write after the tensor's own producer is one that its node does not show.
        const std::span<const NodeId> writers = context_.aliases.writers(tensor);
        if (!writers.empty() &&
            (!made || writers.back() > made || !context_.constants.isConstant(writers.back()))) {
            return refuse("is changed by " + mention(graph_, writers.back()), writers.back());
        }
        if (!context_.constants.isConstant(tensor)) {
            return refuse("differs from pass to pass", made);
        }
    }
    return std::nullopt;
}

std::optional<Refusal> Matcher::requireFixedNumbers(const std::vector<NodeId>& ops) const {
    for (const NodeId op : ops) {
        if (auto refusal = varyingSize(graph_, op)) {
            return refusal;
        }
        if (const NodeId escape = context_.constants.escapeBefore(op)) {
            return Refusal{fmt::format("the numbers given to {} may come from {}", mention(graph_, op),
                                       mention(graph_, escape)),
                           escape};
        }
        for (std::size_t i = 0; i < graph_.op(op).arguments.size(); ++i) {
            if (numberIn(graph_, graph_.op(op).arguments[i])) {
                if (auto refusal = requireConstant(op, {graph_.schema(op).arguments[i]})) {
                    return refusal;
                }
            }
        }
    }
    return std::nullopt;
}

std::optional<Refusal> Matcher::requireOneDtype(const std::vector<NodeId>& except) const {
    const TensorType& result = resultType();
    std::optional<Refusal> refusal;
    for (const NodeId op : ops_) {
        graph_.op(op).forEachOperand([&](NodeId operand) {
            const TensorType& type = graph_.type(operand);
            // A tensor without axes, as tracing makes of a number, promotes nothing.
            const bool isNumber = type.shape.empty() && !result.shape.empty() &&
                                  std::ranges::count(kept_, operand) == 0 &&
                                  graph_.meaning(op).category == Category::Elementwise;
            if (!refusal && std::ranges::count(except, operand) == 0 && !isNumber &&
                (type.dtype != result.dtype || type.device != result.device)) {
                refusal = Refusal{
                    fmt::format("{} reads {} on {}, but the result is {} on {}; convert the model instead "
                                "of mixing them, as autocast does",
                                mention(graph_, op), type.dtype, type.device, result.dtype, result.device),
                    op};
            } else if (!refusal && type.layout != "strided") {
                refusal = Refusal{fmt::format("{} reads a {} tensor", mention(graph_, op), type.layout), op};
            }
        });
    }
    return refusal;
}

Match Matcher::accept(Rewrite rewrite, Claim claim) const {
    std::vector<NodeId> read;
    for (const Rewrite::Step& step : rewrite.steps()) {
        for (const Value& argument : step.arguments) {
            argument.forEachTensor([&](NodeId tensor) {
                if (tensor.index() < graph_.size()) {
                    read.push_back(tensor);
                }
            });
        }
    }
    if (auto refusal = requireOutside(read)) {
        return refuse(std::move(*refusal));
    }
    if (rewrite.replacements().empty() && !rewrite.steps().back().body) {
        rewrite.replace(graph_.op(ops_.back()).firstResult, rewrite.steps().back().firstResult);
    }
    std::vector<StorageId> survivors;
    for (const Rewrite::Replacement& replacement : rewrite.replacements()) {
        survivors.push_back(graph_.tensor(replacement.old).storage);
    }
    std::ranges::sort(survivors);
    NodeId lastBusy;
    std::ranges::for_each(ops_, [&](NodeId op) { lastBusy = isIdle(graph_, op) ? lastBusy : op; });
    for (const NodeId op : ops_) {
        claim.opsRemoved += runsInEveryPass(graph_, op) ? 1U : 0U;
        for (const NodeId result : isIdle(graph_, op) || op == lastBusy ? NodeRun() : graph_.results(op)) {
            // One that is still needed outside is still written, but no longer read back.
            const bool survives = std::ranges::binary_search(survivors, graph_.tensor(result).storage) &&
                                  context_.aliases.writers(result).empty();
            const bool readInside =
                std::ranges::any_of(graph_.edgesFrom(result), [&](const Edge& edge) { return has(edge.to); });
            claim.bytesSaved += readInside ? (survives ? 1 : 2) * byteCount(graph_.type(result)) : 0;
        }
    }
    for (const NodeId op : feedersOf(graph_, ops_, rewrite)) {
        claim.opsRemoved += runsInEveryPass(graph_, op) ? 1U : 0U;
    }
    if (mayBeFeeders(graph_, context_.constants, ops_, rewrite)) {
        claim.opsRemoved = 0; // Or two fusions would take them off the count.
    }
    claim.bytesSaved = std::max(claim.bytesSaved - trafficAddedBy(rewrite), 0.0);
    claim.opsRemoved -=
        std::min(claim.opsRemoved, static_cast<std::size_t>(std::ranges::count(
                                       rewrite.steps(), Rewrite::Step::Kind::Run, &Rewrite::Step::kind)));
    for (const Rewrite::Step& step : rewrite.steps()) {
        if (step.kind == Rewrite::Step::Kind::Run || step.kind == Rewrite::Step::Kind::View) {
            claim.becomes.emplace_back(shortName(step.schema.name));
        }
    }
    return {ops_, std::nullopt, std::move(rewrite), std::move(claim)};
}

std::optional<Refusal> Matcher::obstacleToComposite(bool (*keeps)(const Graph&, NodeId)) const {
    std::optional<Refusal> refusal = unmovable();
    for (const NodeId op : ops_ | std::views::take(ops_.size() - 1)) {
        const bool kept = keeps != nullptr && keeps(graph_, op);
        refusal = refusal ? refusal : outsideReader(op, kept ? ops_.back() : NodeId());
    }
    return refusal;
}

Match Matcher::estimate(OpKind kind, bool (*keeps)(const Graph&, NodeId)) const {
    // Nobody reads the reason of a match that is not wanted.
    if (auto refusal = context_.wants(ops_) ? obstacleToComposite(keeps) : Refusal()) {
        return refuse(std::move(*refusal));
    }
    Match match = compose(kind);
    match.claim.runnable = false;
    return match;
}

Match Matcher::compose(OpKind kind) const {
    std::vector<NodeId> results;
    for (const NodeId op : ops_) {
        for (const NodeId result : graph_.results(op)) {
            const Edges readers = graph_.edgesFrom(result);
            if (graph_.isOutput(result) || (readers.empty() && op == ops_.back()) ||
                std::ranges::any_of(readers, [&](const Edge& edge) { return !has(edge.to); })) {
                results.push_back(result);
            }
        }
    }
    Rewrite rewrite(graph_);
    rewrite.compose(kind, ops_, results, context_.bodies);
    return accept(std::move(rewrite), {.generable = true});
}

} // namespace fusescope
