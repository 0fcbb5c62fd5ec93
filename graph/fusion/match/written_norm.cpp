#include "graph/fusion/match/written_norm.h"

#include "graph/analysis/cost.h"
#include "graph/core/node_text.h"
#include "graph/fusion/match/monomial.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fusescope {
namespace {

/// What a tensor says of the spread of another.
struct Spread {
    NodeId of;
    bool isVariance = false; ///< About the mean. Otherwise it is the mean square.
    double power = 1;        ///< 0.5 for a standard deviation.
    double factor = 1;       ///< That it is multiplied by.
    double eps = 0;
    bool hasEps = false;
    NodeId misfit;         ///< The first op that adds eps after the root is taken, or clamps it.
    bool hasFloor = false; ///< If it clamps, it keeps the spread from being small.
    std::vector<NodeId> ops;
};

class NormReader {
public:
    explicit NormReader(const Graph& graph) : graph_(graph) {}

    [[nodiscard]] std::optional<WrittenNorm> read(NodeId last, OpKind kind) const {
        if (isMultiplicative(graph_, last)) {
            return product(last, kind);
        }
        const bool adds = graph_.is(last, OpKind::Add) && isPlainArithmetic(graph_, last);
        for (std::size_t side = 0; adds && kind == OpKind::LayerNorm && side < 2; ++side) {
            std::vector<NodeId> ops{last};
            const NodeId before = maker(graph_.operandAt(last, side), &ops);
            const NodeId bias = graph_.operandAt(last, 1 - side);
            std::optional<WrittenNorm> norm =
                isMultiplicative(graph_, before) ? product(before, kind) : std::nullopt;
            if (norm && bias && norm->found.tensor("weight") && graph_.type(bias).shape == norm->shape) {
                norm->found.tensors["bias"] = bias;
                append(norm->found.ops, ops);
                return norm;
            }
        }
        return std::nullopt;
    }

private:
    static void append(std::vector<NodeId>& ops, const std::vector<NodeId>& more) {
        ops.insert(ops.end(), more.begin(), more.end());
    }

    /// The op that made a tensor. It and the no-ops after it are added to `ops`.
    NodeId maker(NodeId tensor, std::vector<NodeId>* ops = nullptr) const {
        const NodeId op =
            tensor ? graph_.tensor(behind(graph_, tensor, Through::NoOps, ops)).producer : NodeId();
        if (op && ops != nullptr) {
            ops->push_back(op);
        }
        return op;
    }

    /// Whether they are one value, but for casts. Those between them are added to `ops`.
    bool same(NodeId a, NodeId b, std::vector<NodeId>& ops) const {
        std::vector<NodeId> casts;
        while (behind(graph_, a) != behind(graph_, b)) {
            NodeId& later = behind(graph_, a) > behind(graph_, b) ? a : b;
            if (!isCast(graph_, maker(later))) {
                return false;
            }
            later = graph_.firstOperand(maker(later, &casts));
        }
        append(ops, casts);
        return true;
    }

    /// The tensor that this is the mean of.
    NodeId meanOf(NodeId mean, std::vector<NodeId>& ops) const {
        const NodeId op = maker(mean, &ops);
        const bool isSecond = graph_.is(op, OpKind::VarMean) && graph_.tensor(behind(graph_, mean)).slot == 1;
        return graph_.is(op, OpKind::Mean) || isSecond ? graph_.firstOperand(op) : NodeId();
    }

    /// The x of `x - mean(x)`.
    NodeId centredFrom(NodeId tensor, std::vector<NodeId>& ops) const {
        std::vector<NodeId> own;
        const NodeId op = maker(tensor, &own);
        const NodeId x =
            graph_.is(op, OpKind::Sub) && isPlainArithmetic(graph_, op) ? graph_.firstOperand(op) : NodeId();
        const NodeId averaged = x ? meanOf(graph_.operandAt(op, 1), own) : NodeId();
        if (!averaged || !same(x, averaged, own)) {
            return {};
        }
        append(ops, own);
        return std::max(x, behind(graph_, x) == behind(graph_, averaged) ? averaged : x);
    }

    /// The y of `y²`.
    NodeId squareOf(NodeId tensor, std::vector<NodeId>& ops) const {
        const NodeId op = maker(tensor);
        const Monomial square =
            op ? monomialOf(graph_, tensor, [&](NodeId each) { return each == op; }) : Monomial();
        if (square.factors.size() != 1 || square.factors.front().power != 2 || square.coefficient != 1) {
            return {};
        }
        append(ops, square.ops);
        return square.factors.front().tensor;
    }

    [[nodiscard]] double reducedCount(NodeId op) const {
        return elementCount(graph_.type(graph_.firstOperand(op)).shape) /
               elementCount(graph_.type(graph_.op(op).firstResult).shape);
    }

    [[nodiscard]] std::optional<Spread> statisticAt(NodeId tensor, int depth) const {
        Spread spread;
        const NodeId op = maker(tensor, &spread.ops);
        const NodeId operand = graph_.firstOperand(op);
        switch (graph_.meaning(op).kind) {
        case OpKind::Mean:
        case OpKind::Sum:
            spread.of = squareOf(operand, spread.ops);
            spread.factor = graph_.is(op, OpKind::Sum) ? reducedCount(op) : 1;
            break;
        case OpKind::Norm: // The root of a sum of squares.
            if (graph_.argument(op, "ord").number().value_or(graph_.argument(op, "p").number().value_or(2)) ==
                2) {
                spread = {
                    .of = operand, .power = 0.5, .factor = std::sqrt(reducedCount(op)), .ops = spread.ops};
            }
            break;
        case OpKind::Var:
        case OpKind::VarMean:
        case OpKind::Std:
            spread.of = graph_.tensor(behind(graph_, tensor)).slot == 0 ? operand : NodeId();
            spread.isVariance = true;
            spread.power = graph_.is(op, OpKind::Std) ? 0.5 : 1;
            break;
        case OpKind::Sub: { // mean(x²) - mean(x)²
            const std::optional<Spread> squares = spreadAt(operand, depth + 1);
            const NodeId mean =
                isPlainArithmetic(graph_, op) ? squareOf(graph_.operandAt(op, 1), spread.ops) : NodeId();
            const NodeId x = mean ? meanOf(mean, spread.ops) : NodeId();
            if (x && squares && !squares->isVariance && !squares->hasEps && !squares->misfit &&
                squares->power == 1 && squares->factor == 1 && same(x, squares->of, spread.ops)) {
                append(spread.ops, squares->ops);
                spread.of = x;
                spread.isVariance = true;
            }
            break;
        }
        default:
            break;
        }
        return spread.of ? std::optional(spread) : std::nullopt;
    }

    /// A statistic, through the powers, factors, casts and eps that are applied to it.
    [[nodiscard]] std::optional<Spread> spreadAt(NodeId tensor, int depth = 0) const {
        constexpr int deepest = 8;
        std::vector<NodeId> ops;
        const NodeId op = maker(tensor, &ops);
        if (!op || depth > deepest || !graph_.firstOperand(op)) {
            return std::nullopt;
        }
        std::optional<Spread> spread;
        if (const auto shift = asShift(graph_, op)) {
            spread = spreadAt(shift->first, depth + 1);
            if (spread) {
                if (!spread->misfit && spread->power != 1) {
                    spread->misfit = op;
                }
                spread->eps += shift->second / spread->factor;
                spread->hasEps = true;
            }
        } else if (isMultiplicative(graph_, op)) {
            const Monomial raised = monomialOf(graph_, tensor, [&](NodeId each) { return each == op; });
            spread = raised.factors.size() == 1 ? spreadAt(raised.factors.front().tensor, depth + 1)
                                                : std::nullopt;
            if (spread) {
                spread->power *= raised.factors.front().power;
                spread->factor = std::pow(spread->factor, raised.factors.front().power) * raised.coefficient;
            }
        } else if (isCast(graph_, op) || graph_.is(op, OpKind::Clamp) || graph_.is(op, OpKind::ClampMin)) {
            spread = spreadAt(graph_.firstOperand(op), depth + 1);
            // A variance is never below zero, but for rounding. Any other floor is an eps of another kind.
            const auto limits = [&](const char* end, double sign, double free) {
                const Value& given = graph_.argument(op, end);
                return !given.isNone() && !(sign * numberIn(graph_, given).value_or(NAN) >= free);
            };
            const bool raises = limits("min", -1, 0);
            if (spread && !isCast(graph_, op) && !spread->misfit &&
                (raises || limits("max", 1, HUGE_VAL) || spread->factor < 0 || spread->eps < 0)) {
                spread->misfit = op;
                spread->hasFloor = raises == (spread->power > 0);
            }
        } else {
            return statisticAt(tensor, depth);
        }
        if (spread) {
            append(spread->ops, ops);
        }
        return spread;
    }

    /// Whether a product that ends with `op` has a factor that `isWanted`, within a few steps.
    bool holds(NodeId op, const std::function<bool(NodeId tensor)>& isWanted, int depth = 0) const {
        bool found = false;
        if (depth < 4 && isMultiplicative(graph_, op)) {
            graph_.op(op).forEachOperand([&](NodeId operand) {
                found = found || isWanted(operand) || holds(maker(operand), isWanted, depth + 1);
            });
        }
        return found;
    }

    [[nodiscard]] std::optional<WrittenNorm> product(NodeId last, OpKind kind) const {
        std::optional<Spread> spread;
        NodeId divisor;
        const auto isSpread = [&](NodeId tensor) {
            spread = spread ? spread : spreadAt(tensor);
            divisor = divisor || !spread ? divisor : behind(graph_, tensor);
            return divisor == behind(graph_, tensor);
        };
        if (!holds(last, isSpread) || !spread) {
            return std::nullopt;
        }
        // The numerator is what the statistic is of, or is centred from the same tensor.
        std::vector<NodeId> centring;
        const NodeId base = spread->isVariance ? spread->of : centredFrom(spread->of, centring);
        const auto isCentred = [&](NodeId tensor, std::vector<NodeId>& ops) {
            const NodeId x = base ? centredFrom(tensor, ops) : NodeId();
            return x && same(x, base, ops) ? x : NodeId();
        };
        const auto isNumerator = [&](NodeId tensor) {
            std::vector<NodeId> unused;
            return same(tensor, spread->of, unused) || isCentred(tensor, unused);
        };
        const Monomial whole = monomialOf(graph_, graph_.op(last).firstResult, [&](NodeId op) {
            const NodeId result = graph_.op(op).firstResult;
            return result != divisor && !isNumerator(result) &&
                   holds(op, [&](NodeId tensor) { return isNumerator(tensor) || isSpread(tensor); });
        });

        WrittenNorm norm{.kind = kind, .found = {.ops = whole.ops}};
        append(norm.found.ops, spread->ops);
        double power = 0;
        NodeId numerator;
        std::vector<Monomial::Factor> others;
        for (const Monomial::Factor& factor : whole.factors) {
            if (isSpread(factor.tensor)) {
                power = factor.power;
                behind(graph_, factor.tensor, Through::NoOps, &norm.found.ops);
            } else if (factor.power == 1 && !numerator && isNumerator(factor.tensor)) {
                numerator = factor.tensor;
            } else {
                others.push_back(factor);
            }
        }
        if (power * spread->power != -0.5) {
            return std::nullopt;
        }
        if (!numerator) {
            return onAnother(std::move(norm), *spread, others, last);
        }
        NodeId x = kind == OpKind::LayerNorm ? isCentred(numerator, norm.found.ops) : NodeId();
        if (x) {
            append(norm.found.ops, centring);
        } else if ((kind == OpKind::LayerNorm) != spread->isVariance ||
                   !same(numerator, spread->of, norm.found.ops)) {
            return std::nullopt;
        } else if (spread->isVariance) {
            norm.refusal = {mention(graph_, last) + " divides by the deviation, but leaves the mean in",
                            last};
        }
        norm.found.tensors["x"] = x ? x
                                  : behind(graph_, numerator) == behind(graph_, spread->of)
                                      ? std::max(numerator, spread->of)
                                      : numerator;
        norm.eps = spread->eps;
        checkAxes(norm);
        return finish(std::move(norm), *spread, whole.coefficient * std::pow(spread->factor, power), others,
                      last, [&](NodeId op) { return holds(op, isNumerator) && holds(op, isSpread); });
    }

    /// A norm that has been moved behind a linear layer, or that scales a gate.
    [[nodiscard]] std::optional<WrittenNorm> onAnother(WrittenNorm norm, const Spread& spread,
                                                       const std::vector<Monomial::Factor>& others,
                                                       NodeId last) const {
        const auto rankOf = [&](NodeId tensor) { return graph_.type(tensor).shape.size(); };
        if (others.size() != 1 || rankOf(others.front().tensor) != rankOf(spread.of) ||
            !isAbout(spread.factor, 1) || (norm.kind == OpKind::LayerNorm) != spread.isVariance) {
            return std::nullopt;
        }
        norm.refusal = {
            mention(graph_, last) + " scales another tensor than the one whose spread was measured", last};
        return norm;
    }

    /// `isNorm` says whether an op's result already has both the numerator and the statistic.
    std::optional<WrittenNorm> finish(WrittenNorm norm, const Spread& spread, double scale,
                                      const std::vector<Monomial::Factor>& others, NodeId last,
                                      const std::function<bool(NodeId op)>& isNorm) const {
        const bool hasWeight = others.size() == 1 && others.front().power == 1 && !norm.shape.empty() &&
                               graph_.type(others.front().tensor).shape == norm.shape;
        if (hasWeight) {
            norm.found.tensors["weight"] = others.front().tensor;
        }
        if (!isAbout(scale, 1) || (!others.empty() && !hasWeight)) {
            const auto operands = distinctOperands(graph_, last);
            // Either the norm ends earlier, or this scales to unit length, which is no norm of torch's.
            if (!isAbout(spread.factor, 1) ||
                std::ranges::any_of(operands, [&](NodeId each) { return isNorm(maker(each)); })) {
                return std::nullopt;
            }
            norm.refusal = norm.refusal.value_or(
                Refusal{mention(graph_, last) +
                            " mixes in a factor that is no weight of the norm; apply it afterwards",
                        last});
        }
        norm.slack = std::abs(scale - 1);
        for (const NodeId op : norm.found.ops) {
            const Value& unbiased = graph_.argument(op, "unbiased");
            const bool corrects =
                unbiased.isNone() ? graph_.argument(op, "correction").number() != 0 : unbiased.isTrue();
            if (corrects && (graph_.is(op, OpKind::Var) || graph_.is(op, OpKind::VarMean) ||
                             graph_.is(op, OpKind::Std))) {
                norm.refusal = norm.refusal.value_or(Refusal{
                    mention(graph_, op) +
                        " is unbiased, and layer norm divides by n; pass correction=0 if that was meant",
                    op});
            }
        }
        if (const NodeId op = spread.misfit) {
            const char* fault = graph_.is(op, OpKind::Add)
                                    ? " adds eps outside the square root, and the norm adds it inside"
                                : spread.hasFloor ? " makes eps a floor, and the norm adds it inside"
                                                  : " sets the spread a ceiling, and the norm has none";
            norm.refusal = norm.refusal.value_or(Refusal{mention(graph_, op) + fault, op});
        }
        return norm;
    }

    /// Every reduction must run over the same last axes of x.
    void checkAxes(WrittenNorm& norm) const {
        const Shape& shape = graph_.type(norm.found.tensor("x")).shape;
        std::optional<Shape> common;
        std::ranges::sort(norm.found.ops);
        for (const NodeId op : norm.found.ops) {
            if (graph_.meaning(op).category != Category::Reduction) {
                continue;
            }
            Shape axes = graph_.argument(op, "dim").integers();
            for (std::int64_t& axis : axes) {
                axis = static_cast<std::int64_t>(fromFront(axis, shape.size()));
            }
            std::ranges::sort(axes);
            Shape trailing(axes.size());
            std::iota(trailing.begin(), trailing.end(), std::ssize(shape) - std::ssize(axes));
            if (axes.empty() || axes.size() > shape.size() || axes != trailing ||
                common.value_or(axes) != axes) {
                norm.refusal = {mention(graph_, op) +
                                    (axes.empty() ? " names no axis; pass dim and keepdim=True"
                                     : axes != trailing
                                         ? " does not run over the last axes, and the fused norm does"
                                         : " does not run over the same last axes as the rest of the norm"),
                                op};
                return;
            }
            if (!graph_.argument(op, "keepdim").isTrue()) {
                norm.refusal = {
                    mention(graph_, op) +
                        " drops its axis, so its result broadcasts along another; pass keepdim=True",
                    op};
                return;
            }
            common = axes;
        }
        norm.shape.assign(shape.end() - std::ssize(common.value_or(Shape())), shape.end());
    }

    const Graph& graph_;
};

} // namespace

std::optional<WrittenNorm> writtenNormAt(const Graph& graph, NodeId last, OpKind kind) {
    return graph.op(last).resultCount == 1 ? NormReader(graph).read(last, kind) : std::nullopt;
}

} // namespace fusescope
