#include "graph/fusion/match/attention_mask.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace fusescope {
namespace {

using Change = WrittenAttention::Step;

bool fills(const Change& step) {
    return step.kind == Change::Kind::Hide || step.kind == Change::Kind::Show;
}

/// A fill this low leaves nothing of a score that is added to it, even in float64.
bool swallows(double fill) {
    return fill <= -1e30;
}

class MaskBuilder {
public:
    MaskBuilder(Rewrite& rewrite, const WrittenAttention& attention, const Shape& frame)
        : rewrite_(rewrite), frame_(frame),
          real_(rewrite.graph().type(rewrite.graph().op(attention.last).firstResult)),
          isAlone_(std::ranges::count_if(attention.steps, [](const Change& step) {
                       return static_cast<bool>(step.mask);
                   }) == 1) {
        // A fill of -1e9 must stay above one of -1e30.
        if (std::ranges::any_of(attention.steps,
                                [&](const Change& step) {
                                    return fills(step) && swallows(step.number) && step.number >= low_;
                                }) &&
            !isAlone_) {
            low_ /= 2;
        }
        for (const Change& step : attention.steps) {
            apply(step);
        }
    }

    NodeId mask;

private:
    void apply(const Change& step) {
        const bool isReal = mask && rewrite_.type(mask).dtype != "bool";
        if (step.kind == Change::Kind::Add) {
            const NodeId term = times(inFrame(step), step.number);
            mask = mask ? rewrite_.run(OpKind::Add, {{"self", {mask}}, {"other", {term}}},
                                       broadcast({mask, term}))
                        : term;
        } else if (fills(step)) {
            fill(step);
        } else if (isReal && step.kind == Change::Kind::Scale) {
            mask = times(mask, step.number);
        } else if (mask && step.kind == Change::Kind::Floor) {
            mask = isReal ? mask : where(mask, number(0), number(-HUGE_VAL));
            mask =
                rewrite_.run(OpKind::ClampMin, {{"self", {mask}}, {"min", {step.number}}}, broadcast({mask}));
        }
    }

    void fill(const Change& step) {
        const NodeId condition = inFrame(step);
        const bool hides = step.kind == Change::Kind::Hide;
        if (isAlone_ && !std::isfinite(step.number)) {
            mask = hides ? rewrite_.run(OpKind::LogicalNot, {{"self", {condition}}}, rewrite_.type(condition))
                         : condition;
            return;
        }
        // A finite fill weighs the keys of a row that is masked whole alike. So does adding a number that
        // swallows any score. A power of two is one that a kernel can scale exactly.
        const double low = real_.dtype == "float16"             ? -HUGE_VAL
                           : !isAlone_ && swallows(step.number) ? step.number
                                                                : low_;
        const NodeId hidden = number(low);
        const NodeId shown = mask ? mask : number(0);
        mask = hides ? where(condition, hidden, shown) : where(condition, shown, hidden);
    }

    NodeId where(NodeId condition, NodeId yes, NodeId no) {
        return rewrite_.run(Callee(OpKind::Where).withOverload("self"),
                            {{"condition", {condition}}, {"self", {yes}}, {"other", {no}}},
                            broadcast({condition, yes, no}));
    }

    NodeId number(double value) { return rewrite_.literal(broadcast({}), {value}); }

    NodeId times(NodeId tensor, double factor) {
        return factor == 1 ? tensor
                           : rewrite_.run(Callee(OpKind::Mul).withOverload("Scalar"),
                                          {{"self", {tensor}}, {"other", {factor}}}, broadcast({tensor}));
    }

    [[nodiscard]] TensorType broadcast(std::initializer_list<NodeId> tensors) const {
        TensorType type{.dtype = real_.dtype, .device = real_.device};
        for (const NodeId tensor : tensors) {
            const Shape& shape = rewrite_.type(tensor).shape;
            type.shape.insert(type.shape.begin(),
                              std::max(shape.size(), type.shape.size()) - type.shape.size(), 1);
            std::ranges::transform(shape | std::views::reverse, type.shape | std::views::reverse,
                                   type.shape.rbegin(),
                                   [](std::int64_t a, std::int64_t b) { return a == 1 ? b : a; });
        }
        return type;
    }

    /// The step's mask, for scores whose leading axes are grouped as the frame's.
    NodeId inFrame(const Change& step) {
        TensorType type = rewrite_.type(step.mask);
        Shape own = frameOf(rewrite_.graph(), step);
        if (own == frame_ || type.shape.size() <= 2) {
            return step.mask;
        }
        Shape wanted = frame_;
        std::copy(type.shape.end() - 2, type.shape.end(), own.end() - 2);
        std::copy(type.shape.end() - 2, type.shape.end(), wanted.end() - 2);
        type.shape = own;
        type.strides = Shape(own.size(), 0);
        const NodeId whole =
            own == rewrite_.type(step.mask).shape
                ? step.mask
                : rewrite_.view(OpKind::Expand, {{"self", {step.mask}}, {"size", Value::list(own)}}, {type});
        return rewrite_.reshaped(whole, wanted);
    }

    Rewrite& rewrite_;
    const Shape& frame_;
    TensorType real_;
    bool isAlone_;
    double low_ = -0x1p100;
};

} // namespace

const Shape& frameOf(const Graph& graph, const Change& step) {
    return graph.type(graph.op(step.op).firstResult).shape;
}

std::optional<Refusal> checkSteps(const Graph& graph, const WrittenAttention& attention) {
    const Change* shallow = nullptr; // A fill that a later sum would still tell from a lower one.
    bool isMasked = false;
    double afterMask = 1;
    for (const Change& step : attention.steps) {
        const auto refuse = [&](const std::string& why) {
            return Refusal{mention(graph, step.op) + why, step.op};
        };
        afterMask *= step.kind == Change::Kind::Scale && isMasked ? step.number : 1;
        // -1e9 must still hide a key.
        if (step.kind == Change::Kind::Scale && (!std::isfinite(step.number) || afterMask < 1e-5)) {
            return refuse(" scales the scores by " + numberText(step.number) + ", which would undo a mask");
        }
        // Anything less negative could still get weight beside large scores.
        if (fills(step) && !(step.number <= -1e9)) {
            return refuse(" fills with " + numberText(step.number) + ", which does not hide a key; use -inf");
        }
        if (step.kind == Change::Kind::Add && graph.type(step.mask).dtype == "bool") {
            return refuse(" adds a bool mask to the scores, as ones and zeros");
        }
        if (step.mask && graph.type(step.mask).shape.size() > frameOf(graph, step).size()) {
            return refuse(" has a mask with more axes than the scores");
        }
        if (step.mask && shallow != nullptr && (!fills(step) || step.number != shallow->number)) {
            return refuse(" changes scores that were filled with " + numberText(shallow->number) +
                          "; fill with -inf");
        }
        shallow = fills(step) && !swallows(step.number) ? &step : shallow;
        isMasked = isMasked || step.mask;
    }
    return std::nullopt;
}

bool isCausal(const Context& context, const WrittenAttention& attention) {
    std::vector<Change> masks;
    std::ranges::copy_if(attention.steps, std::back_inserter(masks),
                         [](const Change& step) { return static_cast<bool>(step.mask); });
    // torch's kernel scales the scores after it has hidden the later keys.
    const auto turnsSign = [](const Change& step) {
        return step.kind == Change::Kind::Scale && !(step.number > 0);
    };
    if (masks.size() != 1 || std::ranges::any_of(attention.steps, turnsSign)) {
        return false;
    }
    const auto& [kind, op, mask, number] = masks.front();
    const Causal wanted = kind == Change::Kind::Add    ? Causal::Additive
                          : kind == Change::Kind::Hide ? Causal::Hides
                                                       : Causal::Shows;
    return context.graph.tensor(mask).causal == wanted && (kind != Change::Kind::Add || number == 1) &&
           context.constants.isConstant(mask) && context.aliases.writers(mask).empty();
}

bool makesItsOwnMask(const Graph& graph, const WrittenAttention& attention) {
    const NodeId layer = graph.parent(attention.softmax);
    std::set<NodeId, std::greater<>> sources;
    std::ranges::transform(attention.steps, std::inserter(sources, sources.end()), &Change::mask);
    sources.erase(NodeId());
    for (const NodeId tensor : sources) { // Edges run forward, so what is inserted is still to come.
        const Tensor& own = graph.tensor(tensor);
        if (own.producer
                ? graph.parent(own.producer) != layer
                : own.origin != Origin::Literal && (!layer || own.owner != graph.layer(layer).module)) {
            return false;
        }
        if (own.producer) {
            graph.op(own.producer).forEachOperand([&](NodeId operand) { sources.insert(operand); });
        }
    }
    return true;
}

NodeId fusedMask(Rewrite& rewrite, const WrittenAttention& attention, const Shape& frame) {
    return MaskBuilder(rewrite, attention, frame).mask;
}

std::string maskCaveat(const Graph& graph, const WrittenAttention& attention, bool causal) {
    const auto emptiesRow = [](const Change& step) {
        return step.kind == Change::Kind::Add || (fills(step) && !std::isfinite(step.number));
    };
    std::vector<std::string> sentences;
    if (!causal && std::ranges::any_of(attention.steps, emptiesRow)) {
        sentences.emplace_back(
            "A row whose keys are all masked with -inf gives zeros, where the original gives NaN.");
    }
    const auto fillsFinitely = [](const Change& step) { return fills(step) && std::isfinite(step.number); };
    const auto firstSum = std::ranges::find(attention.steps, Change::Kind::Add, &Change::kind);
    if (graph.type(graph.op(attention.last).firstResult).dtype == "float16") {
        if (!causal && std::ranges::any_of(attention.steps, fillsFinitely)) {
            sentences.emplace_back("In float16, a row that is masked whole gives zeros, where the original "
                                   "gives the mean of the values.");
        }
    } else if (std::any_of(firstSum, attention.steps.end(), [&](const Change& step) {
                   return fillsFinitely(step) && !swallows(step.number);
               })) {
        sentences.emplace_back("If an added mask hides the rest of a row with a number as low as the fill, "
                               "the filled keys get no weight, where the original gives them some.");
    }
    if (std::ranges::any_of(attention.steps, fills)) {
        sentences.emplace_back(
            "A NaN or an infinity in a masked key reaches the result, where the original drops it.");
    } else if (causal) {
        sentences.emplace_back(
            "A NaN or an infinity in a masked key may be dropped, where the original gives NaN.");
    }
    return join(sentences, " ");
}

} // namespace fusescope
