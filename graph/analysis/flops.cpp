#include "graph/analysis/flops.h"

#include "graph/analysis/cost.h"
#include "graph/analysis/einsum.h"
#include "graph/core/call.h"
#include "graph/core/convolution.h"

#include <algorithm>
#include <set>

namespace fusescope {
namespace {

using Count = std::optional<double>;

/// The shape of the argument at `position`, if it is a tensor with at least `rank` axes.
const Shape* operandShape(const Graph& graph, NodeId op, std::size_t position, std::size_t rank) {
    const NodeId tensor = graph.operandAt(op, position);
    return tensor && graph.type(tensor).shape.size() >= rank ? &graph.type(tensor).shape : nullptr;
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

/// Each row of the first operand meets every matrix among the arguments whose names `isWeight` accepts.
template <class Accept>
Count rowsTimesWeights(const Graph& graph, NodeId op, const Accept& isWeight) {
    const Shape* input = operandShape(graph, op, 0, 1);
    if (input == nullptr || std::ranges::count(*input, raggedSize) > 0) {
        return std::nullopt;
    }
    double weights = 0;
    for (const std::string& name : graph.schema(op).arguments | std::views::filter(isWeight)) {
        graph.argument(op, name).forEachTensor([&](NodeId tensor) {
            weights += graph.type(tensor).shape.size() == 2 ? elementCount(graph.type(tensor).shape) : 0;
        });
    }
    return rowsOf(*input) * weights;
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

Count multiplyAdds(const Graph& graph, NodeId op) {
    const Shape& result = graph.type(graph.op(op).firstResult).shape;
    const FlopFormula formula = graph.meaning(op).flops;
    const Shape* left = operandShape(graph, op, graph.meaning(op).roles.input, 1);
    if (formula == FlopFormula::Einsum) {
        return ofEinsum(graph, op);
    }
    if (left == nullptr || std::ranges::count(result, raggedSize) > 0) {
        return std::nullopt;
    }
    switch (formula) {
    case FlopFormula::Convolution:
        return ofConvolution(graph, op, result);
    case FlopFormula::ConvolutionBackward:
        return ofConvolutionBackward(graph, op);
    case FlopFormula::AttentionBackward:
        return ofAttentionBackward(graph, op);
    case FlopFormula::Product:

        return elementCount(result) * elementCount({left->back()});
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
        return rowsTimesWeights(
            graph, op, [](const std::string& name) { return name == "params" || name.starts_with("w_"); });
    case FlopFormula::FusedLayer: {
        const Count linear = rowsTimesWeights(
            graph, op, [](const std::string& name) { return name.find("weight") != std::string::npos; });
        return linear && left->size() == 3
                   ? Count(*linear + (2 * elementCount(*left) * elementCount({(*left)[1]})))
                   : Count();
    }
    default:
        return std::nullopt;
    }
}

} // namespace

std::optional<double> flopsOf(const Graph& graph, NodeId op) {
    if (const auto& fusion = graph.op(op).fusion; fusion && fusion->body) {
        return fusion->body->flops;
    }
    if (graph.meaning(op).flops == FlopFormula::None || stopsEarly(graph, op)) {
        return 0;
    }
    const Count count = graph.op(op).resultCount > 0 ? multiplyAdds(graph, op) : std::nullopt;
    return count ? std::optional(2 * *count) : std::nullopt;
}

} // namespace fusescope
