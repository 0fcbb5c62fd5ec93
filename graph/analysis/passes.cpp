#include "graph/analysis/passes.h"

#include "graph/core/error.h"
#include "graph/core/fsr_reader.h"
#include "graph/core/fsr_writer.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {
namespace {

std::string describe(const Graph& graph, NodeId id) {
    if (id.index() >= graph.size()) {
        return "nothing more";
    }
    if (graph.isLayer(id)) {
        return fmt::format("the layer '{}' ({})", graph.name(id), graph.module(id).type);
    }
    if (graph.isTensor(id)) {
        return fmt::format("a tensor {}{}", graph.name(id).empty() ? "" : "'" + graph.name(id) + "' of ",
                           typeText(graph.type(id)));
    }
    std::vector<std::string> arguments;
    for (const Value& argument : graph.op(id).arguments) {
        arguments.push_back(valueText(graph, argument));
    }
    return fmt::format("{}({})", shortName(graph.name(id)), join(arguments, ", "));
}

bool sameValues(const Tensor& a, const Tensor& b) {
    return !a.values() || !b.values() || std::ranges::equal(*a.values(), *b.values(), [](double x, double y) {
        return !(x < y) && !(y < x);
    });
}

} // namespace

std::string firstDifference(const Graph& first, const Graph& again) {
    const auto sourcesOf = [](const Graph& graph, NodeId id) {
        return graph.edgesInto(id) | std::views::transform([](const Edge& edge) { return edge.from; });
    };
    for (std::size_t index = 0; index < std::max(first.size(), again.size()); ++index) {
        const NodeId id(index);
        const std::string was = describe(first, id);
        const std::string now = describe(again, id);
        if (was != now) {
            const bool located = index < again.size() && again.isOp(id) && again.site(id) != nullptr;
            return fmt::format("the recording has {}, and the model now has {}{}", was, now,
                               located ? " at " + sourceText(again, id) : "");
        }
        if (!std::ranges::equal(sourcesOf(first, id), sourcesOf(again, id))) {
            return (again.isOp(id) ? mention(again, id) : now) + " now reads other tensors";
        }
        if (first.isTensor(id) && !sameValues(first.tensor(id), again.tensor(id))) {
            return now + " now holds other values";
        }
    }
    return {};
}

std::string warmTimesChunk(const Graph& first, const std::vector<std::string>& warm) {
    const auto timed = [](const Graph& graph) {
        return graph.ids() | std::views::filter([&](NodeId id) { return !graph.isTensor(id); });
    };
    std::vector<std::vector<std::uint64_t>> passes;
    for (const std::string& bytes : warm) {
        const Graph graph = readRecording(bytes, "a repeated pass");
        if (!std::ranges::equal(timed(first), timed(graph),
                                [&](NodeId a, NodeId b) { return first.name(a) == graph.name(b); })) {
            throw Error("The model ran other ops when it was repeated: " + firstDifference(first, graph) +
                            ".",
                        "Leave out --repeat.", ErrorCode::Options);
        }
        std::vector<std::uint64_t>& times = passes.emplace_back();
        for (const NodeId id : timed(graph)) {
            times.push_back(graph.isOp(id) ? graph.op(id).time.duration : graph.layer(id).time.duration);
        }
    }
    std::vector<std::uint64_t> medians(passes.at(0).size());
    std::vector<std::uint64_t> samples(passes.size());
    for (std::size_t i = 0; i < medians.size(); ++i) {
        std::ranges::transform(passes, samples.begin(), [&](const auto& times) { return times[i]; });
        std::ranges::sort(samples);
        medians[i] = (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
    }
    return FsrWriter::durationsChunk(medians, fsr::repeatFact, std::to_string(warm.size()));
}

} // namespace fusescope
