#include "graph/export/training_report.h"

#include "graph/analysis/batch_sizes.h"
#include "graph/analysis/checkpointing.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/export/explaining.h"
#include "graph/export/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace fusescope {
namespace {

constexpr const char* unfinished = "It is not known, since the pass did not reach its end.";

constexpr std::size_t mostTrainingNotes = 6;

/// "the backward of linear at net.py:12 in fc".
std::string stepText(const Graph& graph, NodeId id) {
    const Op& op = graph.op(id);
    if (op.phase == Phase::Optimizer) {
        return fmt::format("the optimizer's {}", shortName(graph.name(id)));
    }
    return !op.forward ? whereText(graph, id)
                       : (op.phase == Phase::Backward ? "the backward of " : "the repetition of ") +
                             whereText(graph, op.forward);
}

void addUses(Section& section, const BytesByUse& bytes) {
    for (const Use use : usesInOrder) {
        if (const double own = bytes.at(static_cast<std::size_t>(use)); own > 0) {
            section.notes.push_back({std::string(useName(use)), bytesText(own)});
        }
    }
}

Section phaseSection(const Graph& graph, const Costs& costs) {
    Section section{"Phases"};
    for (const auto& [phase, cost] :
         graph.isTrainingStep() ? costsByPhase(graph, costs) : std::map<Phase, Cost>()) {
        const std::string flops = flopsText(cost);
        section.notes.push_back(
            {std::string(phaseName(phase)),
             fmt::format("{}, {}{}", plural(cost.ops, "op"), flops.empty() ? "" : flops + " FLOPs, ",
                         durationText(static_cast<std::uint64_t>(cost.time)))});
    }
    return section;
}

Section peakSection(const Graph& graph, const TrainingMemory& memory) {
    const NodeId op = graph.ops()[memory.peak];
    Section section{
        peakTitle,
        {{"in all", bytesText(memory.total[memory.peak]) + ", during " + stepText(graph, op), op}}};
    addUses(section, memory.at(memory.peak));
    if (!graph.isTrainingStep()) {
        section.notes.push_back(
            {"", "That is the forward pass alone. For gradients, and for advice, add --backward."});
    }
    return section;
}

Section largestSection(const Graph& graph, const Findings& findings, const TrainingMemory& memory) {
    Section section{"The largest tensors at the peak"};
    const bool hasSparse =
        std::ranges::any_of(std::views::iota(std::size_t{0}, graph.typeCount()),
                            [&](std::size_t type) { return graph.type(TypeId(type)).isSparse(); });
    for (const std::size_t index : memory.atPeak | std::views::take(mostTrainingNotes)) {
        const TrainingMemory::Block& block = memory.blocks[index];
        const bool isInside = !block.tensor || graph.tensor(block.tensor).origin == Origin::Alias;
        const NodeId user = block.tensor && !block.maker && graph.name(block.tensor).empty()
                                ? readerOf(graph, block.tensor)
                                : NodeId();
        const bool isPart =
            user && byteCount(graph.type(block.tensor)) < static_cast<double>(block.firstBytes());
        const std::string from = user ? " from before the pass, first used by " + stepText(graph, user)
                                 : block.maker
                                     ? (isInside ? " from inside " : " from ") + stepText(graph, block.maker)
                                 : block.tensor ? " " + graph.name(block.tensor)
                                 : hasSparse    ? " one that no op read, or part of a sparse tensor"
                                                : " one that no op read";
        section.notes.push_back(
            {bytesText(static_cast<double>(block.bytesAt(memory.peak))),
             fmt::format("{}:{}{}", useName(block.use),
                         block.tensor && !isPart ? " " + findings.axes.shapeText(graph, block.tensor) : "",
                         from),
             block.maker});
    }
    return section;
}

Section checkpointSection(const Graph& graph, const Findings& findings, const TrainingMemory& memory) {
    Section section{"Checkpointing each layer of a class (estimates)"};
    const std::vector<Checkpointing> all = checkpointingAdvice(graph, memory);
    for (const Checkpointing& each : all | std::views::take(mostTrainingNotes)) {
        const double share =
            findings.costs.total.flops > 0 ? 100 * each.flops / findings.costs.total.flops : 0;
        section.notes.push_back(
            {each.type, fmt::format("{}: the peak falls by {} to {}, for {}{} more FLOPs ({:.0f}%)",
                                    plural(each.calls, "call"),
                                    bytesText(memory.total[memory.peak] - each.peak), bytesText(each.peak),
                                    each.hasUnknownFlops ? "over " : "", countText(each.flops), share)});
    }
    return section;
}

Section batchSection(const Graph& graph, const TrainingMemory& memory, std::optional<double> room) {
    const BatchSizes sizes(graph, memory);
    Section section{"The largest batch that fits (estimates)"};
    std::vector<std::string> parts;
    for (const double bytes : room ? std::vector{*room} : std::vector{8e9, 16e9, 24e9, 40e9, 80e9}) {
        if (const auto largest = sizes.largestIn(bytes)) {
            parts.push_back(
                fmt::format("{} in {}", *largest > 0 ? grouped(*largest) : "none", bytesText(bytes)));
        }
    }
    if (!parts.empty()) {
        const bool hasOptimizer = std::ranges::count(graph.ops(), Phase::Optimizer,
                                                     [&](NodeId op) { return graph.op(op).phase; }) > 0;
        section.notes = {
            {"", join(parts, "; ")},
            {"", fmt::format("The batch is {}, now {}. Leave room for the allocator{}.", sizes.meaning,
                             sizes.recorded,
                             hasOptimizer ? "" : " and for the optimizer, whose step was not recorded")}};
        if (sizes.recorded == 1) {
            section.notes.push_back({"", "A batch of 1 looks like any other axis of size 1, so this may be "
                                         "far off. A batch of 3 does not."});
        }
    } else if (room) {
        section.notes = {
            {"", graph.info().failure
                     ? unfinished
                     : "It is not known: that takes --backward, and an input that has a batch axis."}};
    }
    return section;
}

Section gradientSection(const Graph& graph) {
    std::map<std::string_view, std::vector<std::string>> kinds;
    for (const Gradient& each : graph.info().gradients) {
        if (!each.exists || each.norm == 0 || !std::isfinite(each.norm)) {
            kinds[!each.exists     ? "got none"
                  : each.norm == 0 ? "all zero"
                                   : "not finite"]
                .push_back(each.parameter);
        }
    }
    Section section{"Gradients"};
    for (auto& [kind, names] : kinds) {
        const std::size_t count = names.size();
        names.resize(std::min(count, 2 * mostTrainingNotes));
        section.notes.push_back(
            {std::string(kind),
             join(names, ", ") +
                 (count > names.size() ? fmt::format(", and {} more", grouped(count - names.size())) : "")});
    }
    if (const auto unmeasured = std::ranges::count_if(
            graph.info().gradients, [](const Gradient& each) { return each.exists && !each.isMeasured(); });
        unmeasured > 0) {
        section.notes.push_back(
            {"not checked", plural(static_cast<std::size_t>(unmeasured), "gradient") +
                                ", for zeros and NaNs" +
                                (graph.hasStatistics() ? "" : ". Record with --stats to check them.")});
    }
    return section;
}

} // namespace

Sections trainingSections(const Graph& graph, const Findings& findings, std::optional<double> room) {
    Sections all;
    append(all, {phaseSection(graph, findings.costs)});
    if (const auto& memory = findings.memory.training) {
        append(all, {peakSection(graph, *memory), largestSection(graph, findings, *memory),
                     checkpointSection(graph, findings, *memory), batchSection(graph, *memory, room)});
    } else if (room) {
        all.push_back(
            {"The largest batch that fits",
             {{"", graph.info().failure ? unfinished : "It is not known: that takes --backward."}}});
    }
    append(all, {gradientSection(graph)});
    return all;
}

Sections trainingNotesOn(const Graph& graph, const Findings& findings, NodeId node) {
    Section section{"In the training step"};
    Section atPeak{"Its share of the peak"};
    if (graph.isOp(node) && graph.op(node).phase != Phase::Forward) {
        section.notes.push_back({"it is in", stepText(graph, node), graph.op(node).forward});
    }
    if (const Cost& cost = findings.costs[node]; graph.isLayer(node) && cost.backwardTime > 0) {
        const auto both = [](double flops, double time) {
            return fmt::format("{} FLOPs, {}", countText(flops),
                               durationText(static_cast<std::uint64_t>(time)));
        };
        section.notes.push_back(
            {"forward", both(cost.flops - cost.backwardFlops, cost.time - cost.backwardTime)});
        section.notes.push_back({"backward", both(cost.backwardFlops, cost.backwardTime)});
    }
    if (const auto& memory = findings.memory.training) {
        if (memory->savedIn[node.index()] > 0) {
            section.notes.push_back(
                {"saves", bytesText(memory->savedIn[node.index()]) + " for the backward pass"});
        }
        addUses(atPeak, memory->atPeakIn(node));
    }
    for (const NodeId operand : graph.isOp(node) && !graph.info().gradients.empty()
                                    ? distinctOperands(graph, node)
                                    : std::vector<NodeId>()) {
        const std::vector<Gradient>& all = graph.info().gradients;
        const auto found = graph.kind(operand) == NodeKind::Param
                               ? std::ranges::find(all, graph.name(operand), &Gradient::parameter)
                               : all.end();
        if (found != all.end() && (!found->exists || found->isMeasured())) {
            section.notes.push_back(
                {"gradient",
                 found->parameter +
                     (found->exists ? fmt::format(" has the norm {:.4g}", found->norm) : " got none")});
        }
    }
    Sections all;
    append(all, {section, atPeak});
    return all;
}

} // namespace fusescope
