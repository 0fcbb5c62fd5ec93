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

std::vector<NodeId> timedIn(const Graph& graph) {
    std::vector<NodeId> timed;
    std::ranges::copy_if(graph.ids(), std::back_inserter(timed),
                         [&](NodeId id) { return !graph.isTensor(id); });
    return timed;
}

/// The same for an op or a layer in every pass, in whatever order threads run the layers.
std::tuple<bool, std::string_view, std::string_view, std::uint32_t> identityOf(const Graph& graph,
                                                                               NodeId id) {
    if (graph.isLayer(id)) {
        return {true, graph.name(id), graph.module(id).type, graph.layer(id).call};
    }
    return {false, graph.parent(id) ? std::string_view(graph.name(graph.parent(id))) : std::string_view(),
            graph.name(id), graph.op(id).call};
}

/// For each of `timed`, the node of `again` that is the same. Nothing if the passes differ.
std::optional<std::vector<NodeId>> counterpartsOf(const Graph& first, const std::vector<NodeId>& timed,
                                                  const Graph& again) {
    const auto inFirst = [&](NodeId id) { return identityOf(first, id); };
    const auto inAgain = [&](NodeId id) { return identityOf(again, id); };
    std::vector<NodeId> others = timedIn(again);
    if (std::ranges::equal(timed, others, {}, inFirst, inAgain)) {
        return others;
    }
    std::vector<NodeId> own = timed;
    std::ranges::stable_sort(own, {}, inFirst);
    std::ranges::stable_sort(others, {}, inAgain);
    if (!std::ranges::equal(own, others, {}, inFirst, inAgain)) {
        return std::nullopt;
    }
    std::vector<NodeId> counterparts(timed.size());
    for (std::size_t i = 0; i < own.size(); ++i) {
        counterparts[static_cast<std::size_t>(std::ranges::lower_bound(timed, own[i]) - timed.begin())] =
            others[i];
    }
    return counterparts;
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
    const std::vector<NodeId> timed = timedIn(first);
    std::vector<std::vector<std::uint64_t>> passes;
    for (const std::string& bytes : warm) {
        const Graph graph = readRecording(bytes, "a repeated pass");
        const std::optional<std::vector<NodeId>> counterparts = counterpartsOf(first, timed, graph);
        if (!counterparts) {
            throw Error("The model ran other ops when it was repeated: " + firstDifference(first, graph) +
                            ".",
                        "Leave out --repeat.", ErrorCode::Options);
        }
        std::vector<std::uint64_t>& times = passes.emplace_back();
        for (const NodeId id : *counterparts) {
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
