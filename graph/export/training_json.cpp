#include "graph/export/training_json.h"

#include "graph/analysis/batch_sizes.h"
#include "graph/analysis/checkpointing.h"
#include "graph/core/node_text.h"
#include "graph/export/proof_json.h"

#include <algorithm>
#include <cmath>

namespace fusescope {
namespace {

json::Json usesJson(const BytesByUse& bytes) {
    json::Json all = json::Json::object();
    for (const Use use : usesInOrder) {
        std::string key(useName(use));
        std::ranges::replace(key, ' ', '_');
        all[key] = json::countOf(bytes.at(static_cast<std::size_t>(use)));
    }
    return all;
}

} // namespace

void addTraining(json::Json& root, const Graph& graph, const Findings& findings, std::optional<double> room) {
    using namespace json;
    const auto& memory = findings.memory.training;
    root["memory"]["saved_bytes"] = memory ? countOf(memory->saved) : Json();
    if (graph.isTrainingStep()) {
        for (const auto& [phase, cost] : costsByPhase(graph, findings.costs)) {
            addCost(root["phases"][std::string(phaseName(phase))] = {{"ops", cost.ops}}, cost);
        }
        root["gradients"] = arrayOf(graph.info().gradients, [](const Gradient& each) {
            return Json{
                {"parameter", each.parameter},
                {"exists", each.exists},
                {"norm", each.norm >= 0 ? finiteOrNull(each.norm) : Json()},
                {"finite", each.exists && each.isMeasured() ? Json(std::isfinite(each.norm)) : Json()}};
        });
    }
    if (!memory) {
        return;
    }
    Json& own = root["memory"];
    own["total_bytes"] = countOf(memory->total[memory->peak]);
    own["by_use"] = usesJson(memory->at(memory->peak));
    own["checkpointing"] = arrayOf(checkpointingAdvice(graph, *memory), [&](const Checkpointing& each) {
        return Json{{"class", each.type},
                    {"calls", each.calls},
                    {"bytes_saved", countOf(memory->total[memory->peak] - each.peak)},
                    {"total_bytes", countOf(each.peak)},
                    {"flops", each.hasUnknownFlops ? Json() : countOf(each.flops)}};
    });
    const auto largest = room ? BatchSizes(graph, *memory).largestIn(*room) : std::nullopt;
    own["largest_batch"] = largest ? countOf(*largest) : Json();
}

json::Json usesAt(const TrainingMemory& memory, std::size_t position) {
    return usesJson(memory.at(position));
}

void addLayerTraining(json::Json& row, const Graph& graph, const Findings& findings, NodeId layer) {
    const auto& memory = findings.memory.training;
    row["saved_bytes"] = memory ? json::countOf(memory->savedIn[layer.index()]) : json::Json();
    if (memory) {
        row["at_peak"] = usesJson(memory->atPeakIn(layer));
    }
    if (graph.isTrainingStep()) {
        row["backward_flops"] = json::countOf(findings.costs[layer].backwardFlops);
        row["backward_time_ns"] = json::countOf(findings.costs[layer].backwardTime);
    }
}

} // namespace fusescope
