#include "graph/fusion/match/quantizer.h"

#include "graph/core/node_text.h"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>

namespace fusescope {
namespace {

/// Empty if the recording does not hold them.
Numbers numbersIn(const Graph& graph, const Value& value) {
    if (const NodeId tensor = value.tensor()) {
        return graph.tensor(tensor).values() ? *graph.tensor(tensor).values() : Numbers();
    }
    return value.number() ? Numbers{*value.number()} : Numbers();
}

std::optional<Refusal> checkSwitches(const Graph& graph, const Matcher& matcher, NodeId op) {
    if (graph.meaning(op).quirk != Quirk::Observer) {
        return std::nullopt;
    }
    if (writes(graph, op)) {
        return Refusal{fmt::format("the observer of {} is running, even in eval mode; call "
                                   "model.apply(torch.ao.quantization.disable_observer)",
                                   mention(graph, op)),
                       op};
    }
    if (numbersIn(graph, graph.argument(op, "fake_quant_on")) == Numbers{0}) {
        return Refusal{mention(graph, op) +
                           " is switched off; call model.apply(torch.ao.quantization.enable_fake_quant)",
                       op};
    }
    return matcher.requireConstant(op, {"observer_on", "fake_quant_on", "running_min", "running_max"});
}

} // namespace

std::array<double, 2> Quantizer::range() const {
    std::array ends{HUGE_VAL, -HUGE_VAL};
    for (std::size_t i = 0; i < scales.size(); ++i) {
        ends[0] = std::min(ends[0], scales[i] * (static_cast<double>(lowest) - zeroPoints[i]));
        ends[1] = std::max(ends[1], scales[i] * (static_cast<double>(highest) - zeroPoints[i]));
    }
    return ends;
}

void Quantizer::spread(std::size_t channelAxis, std::size_t channels) {
    axis = channelAxis;
    scales = Numbers(channels, scales.front());
    zeroPoints = Numbers(channels, zeroPoints.front());
}

bool isQuantizer(const Graph& graph, NodeId op) {
    return graph.meaning(op).has(Trait::Quantizer);
}

std::variant<Quantizer, Refusal> quantizerOf(const Graph& graph, const Matcher& matcher, NodeId op) {
    if (auto refusal = firstRefusal({checkSwitches(graph, matcher, op),
                                     matcher.requireConstant(op, {"scale", "zero_point"}),
                                     matcher.requireFixedNumbers({op})})) {
        return *refusal;
    }
    const auto integer = [&](std::string_view name) {
        const Shape given = graph.argument(op, name).integers();
        return given.empty() ? 0 : given.front();
    };
    Quantizer quantizer{.scales = numbersIn(graph, graph.argument(op, "scale")),
                        .zeroPoints = numbersIn(graph, graph.argument(op, "zero_point")),
                        .lowest = integer("quant_min"),
                        .highest = integer("quant_max")};
    const Shape& shape = graph.type(graph.firstOperand(op)).shape;
    std::int64_t channels = 1;
    if (!graph.argument(op, "axis").isNone() || graph.argument(op, "per_row_fake_quant").isTrue()) {
        quantizer.axis = fromFront(integer("axis") + integer("ch_axis"), shape.size());
        channels = *quantizer.axis < shape.size() ? shape[*quantizer.axis] : -1;
    }
    if (std::ssize(quantizer.scales) != channels || std::ssize(quantizer.zeroPoints) != channels ||
        channels < 1) {
        return Refusal{
            fmt::format("the recording lacks the scale and zero point of {}; record it on a device that "
                        "holds values",
                        mention(graph, op)),
            op};
    }
    if (const NodeId zero = graph.argument(op, "zero_point").tensor();
        zero && !graph.type(zero).dtype.starts_with("int")) {
        return Refusal{mention(graph, op) + " has a zero point that is no integer, and so rounds another way",
                       op};
    }
    return quantizer;
}

NodeId quantize(Rewrite& rewrite, const Quantizer& quantizer, NodeId input, const TensorType& result) {
    Arguments arguments{{"self", {input}}};
    if (quantizer.axis) {
        const auto vector = [&](const char* dtype, const Numbers& values) {
            return Value{rewrite.literal(
                {.shape = {std::ssize(values)}, .dtype = dtype, .device = result.device}, values)};
        };
        arguments.emplace_back("scale", vector("float32", quantizer.scales));
        arguments.emplace_back("zero_point", vector("int32", quantizer.zeroPoints));
        arguments.emplace_back("axis", Value{static_cast<std::int64_t>(*quantizer.axis)});
    } else {
        arguments.emplace_back("scale", Value{quantizer.scales.front()});
        arguments.emplace_back("zero_point", Value{static_cast<std::int64_t>(quantizer.zeroPoints.front())});
    }
    arguments.insert(arguments.end(),
                     {{"quant_min", {quantizer.lowest}}, {"quant_max", {quantizer.highest}}});
    return rewrite.run(quantizer.axis ? OpKind::FakeQuantizePerChannel : OpKind::FakeQuantizePerTensor,
                       std::move(arguments), result);
}

} // namespace fusescope
