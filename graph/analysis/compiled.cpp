#include "graph/analysis/compiled.h"

#include "graph/analysis/aliases.h"
#include "graph/core/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace fusescope {

std::pair<std::string_view, std::string_view> fateText(Fate fate) {
    constexpr auto texts = std::to_array<std::pair<std::string_view, std::string_view>>({
        {"", ""},
        {"", "It moves no data, so it needs no kernel."},
        {"nowhere: folded or removed",
         "The compiler folded it into a constant or another op, or removed it as unneeded."},
        {"in no kernel of its own",
         "Inductor schedules no work for it: other kernels read or write in its place."},
        {"", "It runs eagerly, outside any graph."},
        {"nowhere: not traced", "The compiled model does not run it. Dynamo worked it out while tracing, or "
                                "the model takes another path when it is compiled."},
        {"in another back end",
         "Its graph went to a back end other than Inductor, whose kernels are not seen."},
        {"", "Compiling failed, so nothing is known of it."},
        {"", "Only the forward pass was compiled."},
    });
    return texts.at(static_cast<std::size_t>(fate));
}

Compiled::Compiled(const Graph& graph)
    : recording(graph), facts(*graph.info().compilation), counts_(graph.size()) {
    std::vector<std::size_t> counted(graph.size());
    for (std::size_t kernel = 0; kernel < facts.kernels.size(); ++kernel) {
        for (const std::vector<RecordedId>& ops : facts.kernels[kernel].calls) {
            launches.push_back({kernel, ops});
            for (const NodeId op : ops) {
                byOp_.emplace_back(op, launches.size() - 1);
                for (NodeId id = op;
                     id && std::exchange(counted[id.index()], launches.size()) != launches.size();
                     id = graph.parent(id)) {
                    ++counts_[id.index()];
                }
            }
        }
    }
    std::ranges::stable_sort(byOp_, {}, [&](const auto& entry) {
        return std::pair(entry.first, !kernelOf(entry.second).isLibrary);
    });
    decideFates();
}

void Compiled::decideFates() {
    fates_.assign(recording.size(), Fate::Untraced);
    NodeId lastTraced(0);
    const auto decide = [&](std::span<const RecordedId> ops, Fate fate) {
        for (const NodeId op : ops) {
            const bool isIdle = isView(recording, op) || recording.meaning(op).has(Trait::Allocates);
            fates_[op.index()] =
                isIdle && (fate == Fate::NoKernel || fate == Fate::Removed) ? Fate::View : fate;
            lastTraced = std::max(lastTraced, op);
        }
    };
    decide(facts.outside, Fate::Outside);
    for (const CompiledGraph& each : facts.graphs) {
        decide(each.ops, each.failed                  ? Fate::Failed
                         : each.backend == "inductor" ? Fate::NoKernel
                                                      : Fate::OtherBackend);
        decide(each.removed, Fate::Removed);
    }
    std::ranges::for_each(launches, [&](const Launch& launch) { decide(launch.ops, Fate::InKernel); });
    for (const NodeId op : recording.ops()) {
        if (recording.op(op).phase != Phase::Forward) {
            fates_[op.index()] = Fate::NotForward;
        } else if (op > lastTraced && !facts.errors.empty()) {
            fates_[op.index()] = Fate::Failed;
        }
    }
}

std::vector<std::size_t> Compiled::launchesOf(NodeId op) const {
    const auto found =
        std::ranges::equal_range(byOp_, op, {}, &std::pair<NodeId, std::size_t>::first) | std::views::values;
    return {found.begin(), found.end()};
}

std::string Compiled::labelOf(std::span<const RecordedId> ops) const {
    constexpr std::size_t mostNames = 3;
    std::vector<std::string> names;
    for (const NodeId op : ops | std::views::take(mostNames)) {
        names.emplace_back(recording.is(op, OpKind::Attention)
                               ? "attention"
                               : shortName(outOfPlaceName(recording.name(op))));
    }
    return ops.size() > mostNames ? plural(ops.size(), "op") : join(names, " + ");
}

std::vector<Region> Compiled::regions() const {
    std::vector<Region> all;
    for (std::size_t launch = 0; launch < launches.size(); ++launch) {
        const CompiledKernel& kernel = kernelOf(launch);
        Region region{firstRegion + launch,
                      kernel.isLibrary ? "library" : labelOf(launches[launch].ops),
                      {},
                      kernel.isLibrary ? RegionState::Library : RegionState::Generated};
        std::ranges::copy_if(launches[launch].ops, std::back_inserter(region.ops),
                             [&](NodeId op) { return launchesOf(op).front() == launch; });
        if (const std::size_t elsewhere = launches[launch].ops.size() - region.ops.size(); elsewhere > 0) {
            region.note = fmt::format("shares {} with another", plural(elsewhere, "op"));
        }
        region.story =
            fmt::format("{}: {}", kernel.isLibrary ? "A library call" : "A generated kernel", kernel.name);
        if (!region.ops.empty()) {
            all.push_back(std::move(region));
        }
    }
    bool goesOn = false;
    for (const NodeId op : recording.ops()) {
        if (const bool isOutside = fateOf(op) == Fate::Outside;
            !std::exchange(goesOn, isOutside) && isOutside) {
            all.push_back({firstRegion + launches.size() + all.size(), "eager", {}, RegionState::Outside});
            all.back().story = "These ops run eagerly, outside any graph.";
        }
        if (goesOn) {
            all.back().ops.emplace_back(op);
            goesOn = std::ranges::count(facts.breaks, RecordedId(op), &GraphBreak::op) == 0;
        }
    }
    return all;
}

Coverage Compiled::coverageOf(std::span<const RecordedId> ops) const {
    std::map<std::size_t, std::size_t> opsByLaunch;
    std::size_t working = 0;
    std::size_t gone = 0;
    for (const NodeId op : ops) {
        const Fate fate = fateOf(op);
        if (fate >= Fate::OtherBackend) {
            return Coverage::Unknown;
        }
        if (isView(recording, op)) {
            continue;
        }
        ++(fate == Fate::InKernel || fate == Fate::Outside ? working : gone);
        // A product whose bias another kernel adds still goes through memory.
        const std::vector<std::size_t> own = launchesOf(op);
        const bool isInLibrary = !own.empty() && kernelOf(own.front()).isLibrary;
        for (const std::size_t launch : own | std::views::take(isInLibrary ? 1 : own.size())) {
            ++opsByLaunch[launch];
        }
    }
    const std::size_t most = opsByLaunch.empty() ? 0 : std::ranges::max(opsByLaunch | std::views::values);
    if (working + gone == 1 && working == 1) { // Only a view or a no-op goes with it.
        return most == 1 ? Coverage::Same : Coverage::Missed;
    }
    return most == working ? Coverage::Same : most > 1 || gone > 0 ? Coverage::Part : Coverage::Missed;
}

} // namespace fusescope
