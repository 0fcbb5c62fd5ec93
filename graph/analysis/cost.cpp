#include "graph/analysis/cost.h"

#include "graph/core/convolution.h"

#include <algorithm>
#include <charconv>

namespace fusescope {
namespace {

/// Dtypes end in their width in bits, or have it before a suffix: "bfloat16", "float8_e4m3fn".
double bytesPerElement(std::string_view dtype) {
    const std::size_t digits = dtype.find_first_of("0123456789");
    int bits = 8;
    if (digits != std::string_view::npos) {
        std::from_chars(&dtype[digits], std::to_address(dtype.end()), bits);
    }
    return std::max(bits, 8) / 8.0;
}

/// The shape of the argument at `position`, if it is a tensor with at least `rank` axes.
const Shape* operandShape(const Graph& graph, NodeId op, std::size_t position, std::size_t rank) {
    const std::vector<Value>& arguments = graph.op(op).arguments;
    const NodeId tensor = position < arguments.size() ? arguments[position].tensor() : NodeId();
    return tensor && graph.type(tensor).shape.size() >= rank ? &graph.type(tensor).shape : nullptr;
}

std::optional<double> multiplyAdds(const Graph& graph, NodeId op) {
    const Shape& result = graph.type(graph.op(op).firstResult).shape;
    const auto timesInnerSize = [&](std::size_t position) -> std::optional<double> {
        const Shape* left = operandShape(graph, op, position, 1);
        return left != nullptr ? std::optional(elementCount(result) * elementCount({left->back()}))
                               : std::nullopt;
    };
    switch (graph.meaning(op).work) {
    case Work::Convolution:
        if (const auto conv = asConvolution(graph, op)) {
            // Each element on the narrow side meets one filter's weights.
            const Shape& weight = graph.type(conv->weight).shape;
            const double positions = elementCount(conv->transposed ? graph.type(conv->input).shape : result);
            return positions * elementCount(Shape(weight.begin() + 1, weight.end()));
        }
        return std::nullopt;
    case Work::Product:
        return timesInnerSize(0);
    case Work::AddedProduct:
        return timesInnerSize(1);
    case Work::Attention: {
        const Shape* query = operandShape(graph, op, 0, 2);
        const Shape* key = operandShape(graph, op, 1, 2);
        if (query == nullptr || key == nullptr || result.empty()) {
            return std::nullopt;
        }
        const double scores =
            elementCount(Shape(result.begin(), result.end() - 1)) * elementCount({key->rbegin()[1]});
        return scores * (elementCount({query->back()}) + elementCount({result.back()}));
    }
    default:
        return std::nullopt;
    }
}

} // namespace

double elementCount(const Shape& shape) {
    double count = 1;
    for (const std::int64_t size : shape) {
        count *= static_cast<double>(std::max<std::int64_t>(size, 0));
    }
    return count;
}

double byteCount(const TensorType& type) {
    return elementCount(type.shape) * bytesPerElement(type.dtype);
}

std::optional<double> flopsOf(const Graph& graph, NodeId op) {
    if (graph.meaning(op).work == Work::None) {
        return 0;
    }
    const auto count = graph.op(op).resultCount > 0 ? multiplyAdds(graph, op) : std::nullopt;
    return count ? std::optional(2 * *count) : std::nullopt;
}

std::vector<double> flopsByNode(const Graph& graph) {
    std::vector<double> flops(graph.size());
    for (const NodeId id : graph.ids() | std::views::reverse) {
        if (graph.isOp(id)) {
            flops[id.index()] = flopsOf(graph, id).value_or(0);
        }
        if (const NodeId parent = graph.parent(id)) {
            flops[parent.index()] += flops[id.index()];
        }
    }
    return flops;
}

} // namespace fusescope
