#include "graph/view/op_text.h"

#include "graph/analysis/aliases.h"
#include "graph/core/convolution.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>

namespace fusescope {
namespace {

bool allOnes(const Shape& sizes) {
    return std::ranges::all_of(sizes, [](std::int64_t size) { return size == 1; });
}

/// " /2" for a stride of 2 on every axis, and nothing for 1.
std::string suffix(std::string_view mark, const Shape& sizes) {
    if (allOnes(sizes)) {
        return {};
    }
    const bool uniform = std::ranges::count(sizes, sizes.front()) == std::ssize(sizes);
    return fmt::format(" {}{}", mark, uniform ? std::to_string(sizes.front()) : shapeText(sizes));
}

OpText convolutionText(const Convolution& conv) {
    OpText text{
        fmt::format("conv{}{}d {}{}", conv.transposed ? "_transpose" : "", conv.kernel.size(),
                    shapeText(conv.kernel), suffix("/", conv.stride)),
        fmt::format("{}→{}{}", conv.inChannels, conv.outChannels, suffix("dilation ", conv.dilation))};
    if (conv.groups > 1) {
        text.settings +=
            conv.groups == conv.inChannels ? " depthwise" : fmt::format(" in {} groups", conv.groups);
    }
    return text;
}

std::string scalarText(const Graph& graph, const Value& value) {
    const auto* real = value.as<double>();
    if (real == nullptr) {
        return valueText(graph, value);
    }
    const std::string brief = fmt::format("{:.4g}", *real);
    const bool seemsWhole = brief.find_first_of(".e") == std::string::npos;
    return seemsWhole ? fmt::format("{:.8g}", *real) : brief; // 0.99999 is not 1.
}

/// What to put before the number at `place`, if its place among those that are shown would mislead.
std::string roleOf(const Graph& graph, NodeId op, std::size_t place) {
    const std::vector<Value>& values = graph.op(op).arguments;
    const std::string& name = graph.schema(op).arguments[place];
    if (name == "self") {
        return !graph.operandAt(op, place + 1) ? "" : graph.is(op, OpKind::Pow) ? "base " : "first ";
    }
    const bool followsGap = std::ranges::any_of(
        values | std::views::take(place), [](const Value& each) { return each.isDefault || each.isNone(); });
    const bool isOneEnd = name == "min" && graph.is(op, OpKind::Clamp) && graph.argument(op, "max").isNone();
    return followsGap || isOneEnd || name == "alpha" ? name + " " : "";
}

/// The numbers that an elementwise op is given, or the axis along which another works.
std::string generalSettings(const Graph& graph, NodeId op) {
    std::vector<std::string> parts;
    const Category category = graph.meaning(op).category;
    const bool showsNumbers = category == Category::Elementwise || category == Category::Activation;
    for (std::size_t i = 0; i < graph.op(op).arguments.size(); ++i) {
        const Value& value = graph.op(op).arguments[i];
        const std::string& name = graph.schema(op).arguments[i];
        if (value.isNone() || value.tensor() || (value.isDefault && name != "dim")) {
            continue;
        }
        if (name == "dim" && category != Category::Reshaping) {
            const Shape axes = value.integers();
            parts.push_back("dim " +
                            (axes.size() == 1 ? std::to_string(axes.front()) : valueText(graph, value)));
        } else if ((showsNumbers && value.number()) ||
                   (value.as<std::string>() != nullptr && name != "padding")) {
            parts.push_back((value.number() ? roleOf(graph, op, i) : "") + scalarText(graph, value));
        } else if (name == "is_causal" && value.isTrue()) {
            parts.emplace_back("causal");
        }
    }
    return join(parts, ", ");
}

OpText plainText(const Graph& graph, NodeId op) {
    const OpMeaning& meaning = graph.meaning(op);
    if (const auto conv = asConvolution(graph, op)) {
        return convolutionText(*conv);
    }
    if (graph.op(op).leak == Leak::Memory) {
        return {"numpy or tolist"};
    }
    if (meaning.kind == OpKind::Attention) {
        return {"attention", generalSettings(graph, op)};
    }
    OpText text{std::string(shortName(graph.name(op))), generalSettings(graph, op)};
    const NodeId weight = graph.argument(op, "weight").tensor();
    const Shape& weightShape = weight ? graph.type(weight).shape : Shape();
    if (meaning.kind == OpKind::Linear && weightShape.size() == 2) {
        text.settings = fmt::format("{}→{}", weightShape[1], weightShape[0]);
    } else if (const auto& fusion = graph.op(op).fusion;
               fusion && meaning.category == Category::MatrixProduct) {
        const NodeId input = graph.operandAt(op, meaning.roles.input);
        text.settings = fmt::format("{}→{}", graph.type(input).shape.back(),
                                    graph.type(graph.op(op).firstResult).shape.back());
    } else if (const Shape kernel = graph.argument(op, "kernel_size").integers(); !kernel.empty()) {
        const Shape stride = graph.argument(op, "stride").integers();
        const bool hasStride = std::ranges::count(graph.schema(op).arguments, "stride") > 0;
        text.name +=
            " " + shapeText(kernel) + (hasStride ? suffix("/", stride.empty() ? kernel : stride) : "");
    } else if (meaning.has(Trait::Dropout)) {
        text.settings = graph.op(op).random ? "p " + scalarText(graph, graph.argument(op, "p")) : "off";
    } else if (meaning.kind == OpKind::BatchNorm && graph.argument(op, "training").isTrue()) {
        text.settings = "batch statistics";
    } else if (meaning.kind == OpKind::Cat || meaning.kind == OpKind::Stack) {
        text.settings = "dim " + valueText(graph, graph.argument(op, "dim"));
    } else if (copiesToReshape(graph, op)) {
        text.settings = "(copies)";
    }
    return text;
}

} // namespace

OpText describeOp(const Graph& graph, NodeId op) {
    OpText text = plainText(graph, op);
    const auto& fusion = graph.op(op).fusion;
    const Category category = graph.meaning(op).category;
    if (!fusion) {
        return text;
    }
    if (fusion->body) {
        text.name = !fusion->name.empty() ? fusion->name : fusion->rules.back();
        text.settings =
            plural(fusion->parts.size(), "op") + (graph.is(op, OpKind::Group) ? "" : ", estimate");
    } else if (category == Category::Convolution || category == Category::MatrixProduct) {
        std::vector<std::string> others;
        std::size_t products = 0;
        for (const Fusion::Part& part : fusion->parts) {
            const bool isInFunction = part.function != OpKind::Unlisted;
            const OpMeaning meaning = meaningOf(isInFunction ? part.function : part.kind);
            if (isInFunction && std::ranges::count(others, meaning.name) > 0) {
                continue;
            }
            products += meaning.category == category ? 1U : 0U;
            if (meaning.category != category &&
                (meaning.category != Category::Reshaping || meaning.kind == OpKind::Pad)) {
                others.push_back(meaning.name);
            }
        }
        text.name =
            category == Category::MatrixProduct && !graph.is(op, OpKind::Baddbmm) ? "linear" : text.name;
        text.name += products > 1 ? fmt::format(", {} in one", products) : "";
        text.name += others.empty()
                         ? ""
                         : " + " + (others.size() > 3 ? plural(others.size(), "op") : join(others, " + "));
    } else if (fusion->parts.size() > 1) {
        text.settings = (graph.argument(op, "is_causal").isTrue() ? "causal, from " : "from ") +
                        plural(fusion->parts.size(), "op");
    } else {
        text.settings = std::string(trimmed(text.settings + " moved"));
    }
    return text;
}

} // namespace fusescope
