#include "graph/analysis/flops.h"

#include "graph/analysis/cost.h"
#include "graph/analysis/einsum.h"
#include "graph/core/call.h"
#include "graph/core/convolution.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace fusescope {
namespace {

using Count = std::optional<double>;

/// The shape of the argument at `position`, if it is a tensor with at least `rank` axes.
const Shape* operandShape(const Graph& graph, NodeId op, std::size_t position, std::size_t rank) {
    const NodeId tensor = graph.operandAt(op, position);
    return tensor && graph.type(tensor).shape.size() >= rank ? &graph.type(tensor).shape : nullptr;
}

bool isRagged(const TensorType& type) {
    return std::ranges::count(type.shape, raggedSize) > 0;
}

double rowsOf(const Shape& shape) {
    return elementCount({shape.begin(), shape.end() - 1});
}

/// Torch contracts two operands at a time, as `path` says or else from the left. A pair that shares no
/// axis to sum over is an elementwise product.
Count ofEinsum(const Graph& graph, NodeId op) {
    const std::optional<Einsum> einsum = asEinsum(graph, op);
    if (!einsum) {
        return std::nullopt;
    }
    std::vector<std::map<int, double>> terms; // The axes longer than 1.
    for (std::size_t i = 0; i < einsum->operands.size(); ++i) {
        auto& term = terms.emplace_back();
        for (std::size_t axis = 0; axis < einsum->inputs[i].size(); ++axis) {
            if (const std::int64_t size = graph.type(einsum->operands[i]).shape[axis]; size != 1) {
                term[einsum->inputs[i][axis]] = static_cast<double>(size);
            }
        }
    }
    const Shape path = graph.argument(op, "path").integers();
    double total = 0;
    for (std::size_t step = 0; terms.size() > 1; step += 2) {
        const bool follows = step + 1 < path.size();
        const auto [low, high] =
            follows ? std::minmax({path[step], path[step + 1]}) : std::pair<std::int64_t, std::int64_t>(0, 1);
        if (low < 0 || low == high || high >= std::ssize(terms)) {
            return std::nullopt;
        }
        std::map<int, double> both = terms[static_cast<std::size_t>(low)];
        std::map<int, double> shared = terms[static_cast<std::size_t>(high)];
        both.merge(shared); // Leaves in `shared` the axes that both have.
        terms.erase(terms.begin() + high);
        terms.erase(terms.begin() + low);
        double work = 1;
        bool sums = false;
        std::map<int, double> result;
        for (const auto [label, size] : both) {
            const bool stays =
                std::ranges::count(einsum->output, label) > 0 ||
                std::ranges::any_of(terms, [&](const auto& term) { return term.contains(label); });
            sums = sums || (!stays && shared.contains(label));
            work *= stays || shared.contains(label) ? size : 1;
            if (stays) {
                result[label] = size;
            }
        }
        total += sums ? work : 0;
        terms.insert(follows ? terms.end() : terms.begin(), std::move(result));
    }
    return total;
}

/// Torch multiplies the matrices in the order that takes the least work. A vector at either end is a row or a
/// column.
Count ofChain(const Graph& graph, NodeId op) {
    constexpr std::size_t longest = 256; // The search is cubic.
    std::vector<double> sides;           // Matrix i has sides i and i + 1.
    graph.op(op).arguments.front().forEachTensor([&](NodeId matrix) {
        const Shape& shape = graph.type(matrix).shape;
        const bool isFirst = sides.empty();
        if (isFirst) {
            sides.push_back(shape.size() == 2 ? elementCount({shape.front()}) : 1);
        }
        sides.push_back(shape.size() == 2 || (isFirst && !shape.empty()) ? elementCount({shape.back()}) : 1);
    });
    if (sides.empty() || sides.size() > longest) {
        return std::nullopt;
    }
    std::vector least(sides.size(), std::vector<double>(sides.size())); // From one side to another.
    for (std::size_t last = 2; last < sides.size(); ++last) {
        for (std::size_t first = last - 1; first-- > 0;) {
            least[first][last] = HUGE_VAL;
            for (std::size_t cut = first + 1; cut < last; ++cut) {
                least[first][last] =
                    std::min(least[first][last], least[first][cut] + least[cut][last] +
                                                     (sides[first] * sides[cut] * sides[last]));
            }
        }
    }
    return least.front().back();
}

/// Each row of the first operand meets every matrix among the arguments whose names `isWeight` accepts.
template <class Accept>
Count rowsTimesWeights(const Graph& graph, NodeId op, const Accept& isWeight) {
    const Shape* input = operandShape(graph, op, 0, 1);
    if (input == nullptr || input->back() <= 0) {
        return std::nullopt;
    }
    double weights = 0;
    for (const std::string& name : graph.schema(op).arguments | std::views::filter(isWeight)) {
        graph.argument(op, name).forEachTensor([&](NodeId tensor) {
            weights += graph.type(tensor).shape.size() == 2 ? elementCount(graph.type(tensor).shape) : 0;
        });
    }
    return (isRagged(graph.type(graph.firstOperand(op)))
                ? entriesOf(graph.type(graph.firstOperand(op))) / elementCount({input->back()})
                : rowsOf(*input)) *
           weights;
}

/// Its linear layers, and self-attention within each sequence.
Count ofFusedLayer(const Graph& graph, NodeId op, const TensorType& input) {
    const Count linear = rowsTimesWeights(
        graph, op, [](const std::string& name) { return name.find("weight") != std::string::npos; });
    if (!linear || input.shape.size() != 3) {
        return std::nullopt;
    }
    const double pairs = isRagged(input) ? static_cast<double>(input.stored.value_or(Stored()).squaredLengths)
                                         : elementCount({input.shape[0], input.shape[1], input.shape[1]});
    return pairs > 0 || entriesOf(input) == 0 ? Count(*linear + (2 * pairs * elementCount({input.shape[2]})))
                                              : Count();
}

/// Only the entries that a sparse factor holds are multiplied.
Count ofProduct(const Graph& graph, NodeId op, const TensorType& left, const TensorType& result) {
    const NodeId weight = graph.operandAt(op, graph.meaning(op).roles.weight);
    const TensorType& right = weight ? graph.type(weight) : TensorType();
    if (left.shape.back() == raggedSize || (left.isSparse() && right.isSparse())) {
        return std::nullopt;
    }
    const TensorType& sparse = left.isSparse() ? left : right;
    const double dense = (isRagged(result) ? entriesOf(result) : elementCount(result.shape)) *
                         elementCount({left.shape.back()});
    return sparse.isSparse() ? dense / std::max(elementCount(sparse.shape), 1.0) * entriesOf(sparse) : dense;
}

/// Each entry of the result meets one filter.
Count ofFilters(const Graph& graph, NodeId op, const Shape& result) {
    NodeId weight = graph.operandAt(op, 1);
    for (const std::string& name : graph.schema(op).arguments) {
        const auto* packed =
            name.ends_with(packedSuffix) ? graph.argument(op, name).as<Value::List>() : nullptr;
        weight = packed == nullptr ? weight : packed->empty() ? NodeId() : packed->front().tensor();
    }
    if (!weight || graph.type(weight).shape.size() < 3) {
        return std::nullopt;
    }
    const Shape& filters = graph.type(weight).shape;
    return elementCount(result) * elementCount({filters.begin() + 1, filters.end()});
}

Count ofAttention(const Graph& graph, NodeId op, const Shape& result) {
    const Shape* query = operandShape(graph, op, 0, 2);
    const Shape* key = operandShape(graph, op, 1, 2);
    if (query == nullptr || key == nullptr || result.empty()) {
        return std::nullopt;
    }
    return rowsOf(result) * elementCount({key->rbegin()[1]}) *
           (elementCount({query->back()}) + elementCount({result.back()}));
}

Count ofConvolution(const Graph& graph, NodeId op, const Shape& result) {
    const auto conv = asConvolution(graph, op);
    if (!conv) {
        return std::nullopt;
    }
    // Each element on the narrow side meets one filter's weights.
    const Shape& weight = graph.type(conv->weight).shape;
    return elementCount(conv->transposed ? graph.type(conv->input).shape : result) *
           elementCount({weight.begin() + 1, weight.end()});
}

/// Each of the two gradients that is asked for takes as much as the convolution did.
Count ofConvolutionBackward(const Graph& graph, NodeId op) {
    const Shape* narrow = operandShape(graph, op, graph.argument(op, "transposed").isTrue() ? 1 : 0, 1);
    const Shape* weight = operandShape(graph, op, 2, 1);
    const auto* wanted = graph.argument(op, "output_mask").as<Value::List>();
    if (narrow == nullptr || weight == nullptr || wanted == nullptr) {
        return std::nullopt;
    }
    return static_cast<double>(std::ranges::count_if(*wanted | std::views::take(2), &Value::isTrue)) *
           elementCount(*narrow) * elementCount({weight->begin() + 1, weight->end()});
}

/// It works the scores out again, and then has four products.
Count ofAttentionBackward(const Graph& graph, NodeId op) {
    const Shape* gradient = operandShape(graph, op, 0, 2);
    const Shape* key = operandShape(graph, op, 2, 2);
    if (gradient == nullptr || key == nullptr) {
        return std::nullopt;
    }
    return rowsOf(*gradient) * elementCount({key->rbegin()[1]}) *
           ((3 * elementCount({key->back()})) + (2 * elementCount({gradient->back()})));
}

/// The nuclear norm of a matrix, and its norms of order 2 and -2, come from its singular values.
Count ofNorm(const Graph& graph, NodeId op, const Shape& input) {
    const Value& order = graph.argument(op, "ord");
    const Shape axes = graph.argument(op, "dim").integers();
    const bool isOfMatrix = (axes.empty() ? input.size() : axes.size()) == 2;
    const bool decomposes = std::abs(order.number().value_or(0)) == 2 ||
                            (order.as<std::string>() != nullptr && *order.as<std::string>() == "nuc");
    return isOfMatrix && decomposes ? Count() : Count(0);
}

Count multiplyAdds(const Graph& graph, NodeId op) {
    const Shape& result = graph.type(graph.op(op).firstResult).shape;
    const FlopFormula formula = graph.meaning(op).flops;
    const Shape* left = operandShape(graph, op, graph.meaning(op).roles.input, 1);
    if (formula == FlopFormula::Einsum) {
        return ofEinsum(graph, op);
    }
    if (formula == FlopFormula::Chain) {
        return graph.op(op).arguments.empty() ? Count() : ofChain(graph, op);
    }
    if (formula == FlopFormula::Norm) {
        return ofNorm(graph, op, left != nullptr ? *left : Shape());
    }
    if (left == nullptr) {
        return std::nullopt;
    }
    const TensorType& input = graph.type(graph.operandAt(op, graph.meaning(op).roles.input));
    switch (formula) {
    case FlopFormula::Convolution:
        return ofConvolution(graph, op, result);
    case FlopFormula::ConvolutionBackward:
        return ofConvolutionBackward(graph, op);
    case FlopFormula::AttentionBackward:
        return ofAttentionBackward(graph, op);
    case FlopFormula::Product:
        return ofProduct(graph, op, input, graph.type(graph.op(op).firstResult));
    case FlopFormula::Stacked: { // Two matrices are split along the summed axis, so each pair meets once.
        const Shape* right = operandShape(graph, op, graph.meaning(op).roles.weight, 2);
        return right != nullptr && left->size() == right->size() && !result.empty()
                   ? elementCount(*left) * elementCount({result.back()})
                   : elementCount(result) * elementCount({left->back()});
    }
    case FlopFormula::Filters:
        return ofFilters(graph, op, result);
    case FlopFormula::Attention:
        return ofAttention(graph, op, result);
    case FlopFormula::Tensordot: {
        double summed = 1;
        for (const std::int64_t axis : graph.argument(op, "dims_self").integers()) {
            summed *= elementCount(
                {(*left)[static_cast<std::size_t>((axis % std::ssize(*left)) + std::ssize(*left)) %
                         left->size()]});
        }
        return elementCount(result) * summed;
    }
    case FlopFormula::Bilinear: { // The first input with the weight, and that with the second.
        const Shape* right = operandShape(graph, op, 1, 1);
        return right != nullptr ? Count(elementCount(result) * elementCount({right->back()}) *
                                        (elementCount({left->back()}) + 1))
                                : Count();
    }
    case FlopFormula::Recurrent:
        return rowsTimesWeights(graph, op, [](const std::string& name) {
            return name.starts_with("params") || name.starts_with("w_");
        });
    case FlopFormula::RecurrentBackward: { // The other two are biases, or stand in for them.
        const Count forward = rowsTimesWeights(
            graph, op, [](const std::string& name) { return name == "weight1" || name == "weight2"; });
        return forward ? Count(2 * *forward) : Count();
    }
    case FlopFormula::FusedLayer:
        return ofFusedLayer(graph, op, input);
    default:
        return std::nullopt;
    }
}

/// Whether its formula allows for the tensors that it has.
bool isCountable(const Graph& graph, NodeId op) {
    const FlopFormula formula = graph.meaning(op).flops;
    const auto fits = [&](NodeId tensor) {
        const TensorType& type = graph.type(tensor);
        return (!type.isSparse() && !isRagged(type)) ||
               (type.stored && (formula == FlopFormula::Product || formula == FlopFormula::FusedLayer));
    };
    bool all = graph.op(op).resultCount > 0 && !graph.op(op).hasTangents && !graph.op(op).redistributes &&
               fits(graph.op(op).firstResult);
    graph.op(op).forEachOperand([&](NodeId operand) { all = all && fits(operand); });
    return all;
}

} // namespace

std::optional<double> flopsOf(const Graph& graph, NodeId op) {
    if (const auto& fusion = graph.op(op).fusion; fusion && fusion->body) {
        return fusion->body->flops;
    }
    if (graph.meaning(op).flops == FlopFormula::None || stopsEarly(graph, op)) {
        return 0;
    }
    const Count count = isCountable(graph, op) ? multiplyAdds(graph, op) : std::nullopt;
    return count ? std::optional(2 * *count) : std::nullopt;
}

} // namespace fusescope
