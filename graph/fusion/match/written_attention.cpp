#include "graph/fusion/match/written_attention.h"

#include "graph/analysis/cost.h"
#include "graph/analysis/einsum.h"
#include "graph/core/node_text.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace fusescope {
namespace {

using ScoreStep = WrittenAttention::Step;

/// An op on the way between a product and the softmax, with the operand by which that way enters it.
struct Hop {
    NodeId op;
    NodeId from;
};
using Way = std::vector<Hop>;

bool isProduct(const Graph& graph, NodeId op) {
    return graph.meaning(op).flops == FlopFormula::Product || graph.is(op, OpKind::Einsum);
}

bool mayLieBetween(const Graph& graph, NodeId op) {
    const Category category = graph.meaning(op).category;
    const bool compares = graph.is(op, OpKind::Max) && graph.operandAt(op, 1);
    return graph.op(op).resultCount > 0 && isFloating(graph.type(graph.op(op).firstResult)) &&
           !graph.is(op, OpKind::Softmax) &&
           (compares || category == Category::Reshaping || category == Category::Elementwise ||
            category == Category::Activation);
}

/// The shortest ways from the softmax to products, each with the product as its last hop. Backward, a hop's
/// `from` is still the operand that lies toward the softmax's source.
std::vector<Way> waysFrom(const Graph& graph, NodeId softmax, bool forward) {
    constexpr std::size_t mostWays = 96;
    std::vector<Way> open{{{softmax, graph.firstOperand(softmax)}}};
    std::vector<Way> ended;
    std::set<NodeId> seen;
    for (std::size_t next = 0; next < open.size() && open.size() < mostWays; ++next) {
        const auto extend = [&](NodeId op, NodeId tensor) {
            if (op && graph.isOp(op) && graph.op(op).resultCount > 0 &&
                (isProduct(graph, op) || mayLieBetween(graph, op)) && seen.insert(op).second) {
                Way way = open[next];
                way.back().from = forward ? way.back().from : tensor;
                way.push_back({op, tensor});
                (isProduct(graph, op) ? ended : open).push_back(std::move(way));
            }
        };
        const NodeId op = open[next].back().op;
        if (!forward) {
            graph.op(op).forEachOperand(
                [&](NodeId tensor) { extend(graph.tensor(tensor).producer, tensor); });
            continue;
        }
        for (const NodeId tensor : graph.results(op)) {
            for (const Edge& edge : graph.edgesFrom(tensor)) {
                extend(edge.kind == EdgeKind::Data ? edge.to : NodeId(), tensor);
            }
        }
    }
    return ended;
}

/// Whether the op only casts, copies, or regroups the axes before the last two.
bool keepsMatrices(const Graph& graph, const Hop& hop) {
    using enum OpKind;
    constexpr std::array kinds{View, Reshape, ViewAs, ReshapeAs, Flatten, Unflatten, Squeeze,   Unsqueeze,
                               To,   TypeAs,  Clone,  Detach,    Alias,   Expand,    Contiguous};
    if (graph.firstOperand(hop.op) != hop.from) {
        return false;
    }
    const TensorType& before = graph.type(hop.from);
    const TensorType& after = graph.type(graph.op(hop.op).firstResult);
    return isNoOp(graph, hop.op) ||
           (std::ranges::count(kinds, graph.meaning(hop.op).kind) > 0 && before.device == after.device &&
            before.shape.size() > 1 && after.shape.size() > 1 &&
            elementCount(before.shape) == elementCount(after.shape) &&
            std::equal(before.shape.end() - 2, before.shape.end(), after.shape.end() - 2) &&
            (before.dtype == after.dtype || !isView(graph, hop.op)));
}

bool isLastAxis(const Graph& graph, NodeId op) {
    const Shape axes = graph.argument(op, "dim").integers();
    return axes == Shape{-1} || axes == Shape{std::ssize(graph.type(graph.firstOperand(op)).shape) - 1};
}

/// Where each of `wanted` is among `labels`. Nothing unless they are the same ones.
std::optional<Shape> placesOf(const Einsum::Labels& wanted, const Einsum::Labels& labels) {
    if (!std::ranges::is_permutation(wanted, labels) ||
        std::set(labels.begin(), labels.end()).size() != labels.size()) {
        return std::nullopt;
    }
    Shape places;
    for (const int label : wanted) {
        places.push_back(std::ranges::find(labels, label) - labels.begin());
    }
    return std::ranges::is_sorted(places) ? Shape() : places;
}

/// The first of `labels` that `others` lacks, or 0.
int labelBeyond(const Einsum::Labels& labels, const Einsum::Labels& others) {
    const auto found =
        std::ranges::find_if(labels, [&](int label) { return std::ranges::count(others, label) == 0; });
    return found == labels.end() ? 0 : *found;
}

Einsum::Labels endingWith(Einsum::Labels labels, int row, int column) {
    labels.rbegin()[1] = row;
    labels.back() = column;
    return labels;
}

class AttentionReader {
public:
    AttentionReader(const Graph& graph, const Way& scores, const Way& weights) : graph_(graph) {
        read_.softmax = scores.front().op;
        read_.last = weights.back().op;
        read_.weights = weights.back().from;
        for (const Way* way : {&scores, &weights}) {
            for (const Hop& hop : *way) {
                read_.ops.push_back(hop.op);
                read_.between.push_back(hop.from);
            }
        }
        readScores(scores.back().op);
        for (const Hop& hop : scores | std::views::drop(1) | std::views::reverse | std::views::drop(1)) {
            if (!keepsMatrices(graph, hop) && !readStep(hop)) {
                refuse(hop.op, " changes the scores in a way that the fused op cannot");
            }
        }
        if (!isLastAxis(graph, read_.softmax)) {
            refuse(read_.softmax, " does not run over the last axis, the keys");
        }
        // `v @ weights.mT` is the result transposed.
        const Hop turn = weights.rbegin()[1];
        const bool isTurned =
            graph.is(read_.last, OpKind::Matmul) && graph.operandAt(read_.last, 1) == read_.weights &&
            graph.firstOperand(read_.last) != read_.weights && transposesMatrices(graph, turn.op);
        for (const Hop& hop : std::span(weights).subspan(1, weights.size() - (isTurned ? 3 : 2))) {
            if (graph.op(hop.op).random) {
                refuse(hop.op, " is active; call model.eval()");
            } else if (!keepsMatrices(graph, hop) && !graph.is(hop.op, OpKind::Dropout) &&
                       !zeroesEmptyRows(hop)) {
                refuse(hop.op, " changes the weights after the softmax, which the fused op cannot");
            }
        }
        isTurned ? readTurnedValues(turn.from) : readValues(weights.back());
    }

    WrittenAttention take() && { return std::move(read_); }

private:
    void refuse(NodeId op, const char* why) {
        read_.refusal = read_.refusal.value_or(Refusal{mention(graph_, op) + why, op});
    }

    [[nodiscard]] double setting(NodeId op, const char* name) const {
        return graph_.argument(op, name).number().value_or(1);
    }

    void readScores(NodeId product) {
        if (graph_.is(product, OpKind::Matmul) || graph_.is(product, OpKind::Baddbmm)) {
            const Roles& roles = graph_.meaning(product).roles;
            read_.query = {graph_.operandAt(product, roles.input)};
            read_.keys = {graph_.operandAt(product, roles.weight)};
            if (const NodeId bias = graph_.operandAt(product, roles.bias)) {
                read_.steps.push_back({ScoreStep::Kind::Scale, product, {}, setting(product, "alpha")});
                if (const double beta = setting(product, "beta"); beta != 0) {
                    read_.steps.push_back({ScoreStep::Kind::Add, product, bias, beta});
                }
            }
        } else if (const auto einsum = asEinsum(graph_, product);
                   einsum && einsum->operands.size() == 2 && einsum->output.size() > 1) {
            const int row = einsum->output.rbegin()[1];
            const std::size_t q = std::ranges::count(einsum->inputs[0], row) > 0 ? 0 : 1;
            const int summed = labelBeyond(einsum->inputs[q], einsum->output);
            const auto query = placesOf(endingWith(einsum->output, row, summed), einsum->inputs[q]);
            const auto keys =
                placesOf(endingWith(einsum->output, summed, einsum->output.back()), einsum->inputs[1 - q]);
            if (query && keys) {
                read_.query = {einsum->operands[q], *query};
                read_.keys = {einsum->operands[1 - q], *keys};
            }
        }
        if (!read_.query.tensor || !read_.keys.tensor || !graph_.argument(product, "out").isNone()) {
            refuse(product, " is no product of queries with keys that have the same leading axes");
        }
    }

    void readTurnedValues(NodeId weights) {
        const NodeId values = graph_.firstOperand(read_.last);
        Shape axes(graph_.type(weights).shape.size());
        if (graph_.type(values).shape.size() != axes.size()) {
            refuse(read_.last, " is no sum of values that have the same leading axes");
            return;
        }
        std::iota(axes.begin(), axes.end(), 0);
        std::swap(axes.rbegin()[0], axes.rbegin()[1]);
        read_.weights = weights;
        read_.values = {values, axes};
        read_.resultAxes = axes;
    }

    void readValues(const Hop& product) {
        if (graph_.is(product.op, OpKind::Matmul) && graph_.firstOperand(product.op) == product.from) {
            read_.values = {graph_.operandAt(product.op, 1)};
        } else if (const auto einsum = asEinsum(graph_, product.op);
                   einsum && einsum->operands.size() == 2 && graph_.type(product.from).shape.size() > 1) {
            const std::size_t v = einsum->operands[0] == product.from ? 1 : 0;
            const Einsum::Labels& weights = einsum->inputs[1 - v];
            const int feature = labelBeyond(einsum->inputs[v], weights);
            const auto values = placesOf(endingWith(weights, weights.back(), feature), einsum->inputs[v]);
            const auto result = placesOf(einsum->output, endingWith(weights, weights.rbegin()[1], feature));
            if (values && result) {
                read_.values = {einsum->operands[v], *values};
                read_.resultAxes = *result;
            }
        }
        if (!read_.values.tensor) {
            refuse(product.op, " is no sum of values, weighed by key");
        }
    }

    /// The fused op, decomposed, gives zeros for a row that is masked whole by `where(~any(scores != -inf),
    /// 0, w)`.
    bool zeroesEmptyRows(const Hop& hop) {
        using namespace patterns;
        static const Pattern pattern =
            op(OpKind::Where,
               {op(OpKind::LogicalNot,
                   {op(OpKind::Any,
                       {op(OpKind::LogicalNot, {op(OpKind::Eq, {tensor("scores"), number("hidden")})})})}),
                op(OpKind::FullLike, {tensor("weights"), number("zero")}), tensor("weights")});
        const std::optional<Found> found = find(graph_, pattern, hop.op);
        const auto isByRow = [&](NodeId each) {
            return !graph_.is(each, OpKind::Any) ||
                   (isLastAxis(graph_, each) && graph_.argument(each, "keepdim").isTrue());
        };
        if (!found || found->tensor("scores") != graph_.firstOperand(read_.softmax) ||
            found->number("hidden", 0) != -HUGE_VAL || found->number("zero", 1) != 0 ||
            !std::ranges::all_of(found->ops, isByRow)) {
            return false;
        }
        for (const NodeId each : found->ops) {
            read_.ops.push_back(each);
            read_.between.push_back(graph_.op(each).firstResult);
        }
        return true;
    }

    /// Subtracting each row's largest score changes nothing.
    bool takesLargest(NodeId scores, NodeId tensor) {
        std::vector<NodeId> ops;
        const NodeId largest = behind(graph_, tensor, Through::NoOps, &ops);
        const NodeId op = ops.emplace_back(graph_.tensor(largest).producer);
        const bool does = (graph_.is(op, OpKind::Amax) || graph_.is(op, OpKind::Max)) &&
                          graph_.firstOperand(op) == scores && graph_.op(op).firstResult == largest &&
                          isLastAxis(graph_, op) && graph_.argument(op, "keepdim").isTrue();
        if (does) {
            read_.ops.insert(read_.ops.end(), ops.begin(), ops.end());
            read_.between.push_back(largest);
        }
        return does;
    }

    bool readStep(const Hop& hop) {
        using enum ScoreStep::Kind;
        const std::vector<Value>& arguments = graph_.op(hop.op).arguments;
        const auto at = [&](std::size_t place) {
            return place < arguments.size() ? arguments[place] : Value();
        };
        const bool isFirst = at(0).tensor() == hop.from;
        const Value other = at(isFirst ? 1 : 0);
        const auto add = [&](ScoreStep::Kind kind, NodeId mask, std::optional<double> number) {
            read_.steps.push_back({kind, hop.op, mask, number.value_or(NAN)});
            return number.has_value();
        };
        const std::optional<double> number = numberIn(graph_, other);
        if (!isPlainArithmetic(graph_, hop.op)) {
            return false;
        }
        switch (graph_.meaning(hop.op).kind) {
        case OpKind::Mul:
            return add(Scale, {}, number);
        case OpKind::Div:
            return isFirst && number && add(Scale, {}, 1 / *number);
        case OpKind::Add:
            return other.tensor() ? add(Add, other.tensor(), 1) : number == 0 && add(Scale, {}, 1);
        case OpKind::Sub:
            return isFirst && other.tensor() &&
                   (takesLargest(hop.from, other.tensor()) || add(Add, other.tensor(), -1));
        case OpKind::MaskedFill:
            return isFirst && at(1).tensor() && add(Hide, at(1).tensor(), numberIn(graph_, at(2)));
        case OpKind::Where:
            return !isFirst && at(0).tensor() &&
                   (at(1).tensor() == hop.from ? add(Show, at(0).tensor(), numberIn(graph_, at(2)))
                                               : add(Hide, at(0).tensor(), numberIn(graph_, at(1))));
        case OpKind::Max:
        case OpKind::Maximum:
        case OpKind::Clamp:
        case OpKind::ClampMin:
            return number <= -1e30 && graph_.argument(hop.op, "max").isNone() && add(Floor, {}, number);
        default:
            return false;
        }
    }

    const Graph& graph_;
    WrittenAttention read_;
};

} // namespace

std::optional<WrittenAttention> writtenAttentionAt(const Context& context, NodeId softmax) {
    const Graph& graph = context.graph;
    if (!graph.is(softmax, OpKind::Softmax) || !graph.firstOperand(softmax)) {
        return std::nullopt;
    }
    const std::vector<Way> later = waysFrom(graph, softmax, true);
    std::vector<Way> earlier = later.empty() ? later : waysFrom(graph, softmax, false);
    // Of products that are added up, as with relative positions, the first is of the queries and the keys.
    std::ranges::sort(earlier, {}, [&](const Way& way) {
        return std::pair(!context.constants.dependsOnInput(way.back().op), way.back().op);
    });
    const auto endsInLayer = [&](const Way& way) {
        return way.size() == 2 && graph.is(way.back().op, OpKind::Linear);
    };
    if (std::ranges::all_of(earlier, endsInLayer) && std::ranges::all_of(later, endsInLayer)) {
        return std::nullopt;
    }
    std::optional<WrittenAttention> first;
    for (const Way& scores : earlier) {
        WrittenAttention read = AttentionReader(graph, scores, later.front()).take();
        if (!read.refusal) {
            return read;
        }
        // The reason is plainest on the shortest way.
        if (!first || read.ops.size() < first->ops.size()) {
            first = std::move(read);
        }
    }
    return first;
}

} // namespace fusescope
