#include "graph/fusion/plan/plan_regions.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/compiled.h"
#include "graph/core/text.h"
#include "graph/fusion/plan/abridged.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {
namespace {

std::string briefName(const Graph& graph, NodeId op) {
    if (graph.meaning(op).category == Category::Convolution) {
        return "conv";
    }
    if (graph.is(op, OpKind::BatchNorm)) {
        return "bn";
    }
    if (graph.is(op, OpKind::To)) {
        return "cast";
    }
    std::string name =
        graph.is(op, OpKind::Addmm) ? meaningOf(OpKind::Linear).name : std::string(shortName(graph.name(op)));
    return name.ends_with('_') && !name.starts_with('_') ? name.substr(0, name.size() - 1) : name;
}

/// Stops once there are more than `most`.
std::vector<std::string> partsOf(const Graph& graph, const Fusions& fusions, std::size_t index,
                                 std::size_t most) {
    const Candidate& candidate = fusions.candidates[index];
    const auto rule = std::ranges::find(allRules(), candidate.rule, &Rule::name);
    if (rule != allRules().end() && rule->isOneFunction) {
        return {candidate.rule};
    }
    std::vector<std::string> parts;
    for (const RecordedId op : candidate.ops) {
        const auto need = std::ranges::find_if(candidate.needs, [&](std::size_t each) {
            return std::ranges::binary_search(fusions.candidates[each].ops, op);
        });
        if (need == candidate.needs.end() && !isView(graph, op) && !isNoOp(graph, op)) {
            parts.push_back(briefName(graph, op));
        } else if (need != candidate.needs.end() && fusions.candidates[*need].ops.front() == op) {
            std::ranges::move(partsOf(graph, fusions, *need, most), std::back_inserter(parts));
        }
        if (parts.size() > most) {
            break;
        }
    }
    return parts;
}

std::string storyOf(const Graph& graph, const Fusions& fusions, std::size_t index, RegionState state) {
    const Candidate& candidate = fusions.candidates[index];
    if (candidate.refusal) {
        return fmt::format("{} is blocked: {}.", candidate.rule, candidate.refusal->reason);
    }
    std::string story =
        fmt::format("{}: {}, in place of {}.\nIt saves an estimated {} of memory traffic.",
                    state == RegionState::Fused ? "Fused" : "Proposed", labelOf(graph, fusions, index),
                    plural(candidate.ops.size(), "op"), bytesText(trafficSavedBy(fusions, index)));
    story += candidate.runnable    ? ""
             : candidate.generable ? "\nNo library runs it as one op, so it needs a generated kernel."
                                   : "\nNo kernel runs it, so it cannot be verified or timed.";
    const auto list = [&](const char* title, const std::vector<std::size_t>& others) {
        std::vector<std::string> labels;
        for (const std::size_t other : others | std::views::take(4)) {
            labels.push_back(labelOf(graph, fusions, other));
        }
        story += labels.empty() ? "" : fmt::format("\n{}: {}.", title, join(labels, "; "));
    };
    list("Smaller steps", stepsOf(fusions, index));
    list("Alternatives", candidate.alternatives);
    return story;
}

Region regionOf(const Graph& graph, const Fusions& fusions, std::size_t index, RegionState state) {
    const Candidate& candidate = fusions.candidates[index];
    Region region{index, labelOf(graph, fusions, index), candidate.ops, state,
                  !candidate.refusal && !candidate.runnable};
    region.story = storyOf(graph, fusions, index, state);
    if (candidate.refusal) {
        const RecordedId obstacle(candidate.refusal->obstacle);
        region.obstacle = std::ranges::binary_search(candidate.ops, obstacle) ? RecordedId() : obstacle;
        region.note = region.obstacle ? "blocked by " + briefName(graph, obstacle) : "blocked";
    } else if (region.isEstimate) {
        region.note = "estimate only";
    }
    return region;
}

} // namespace

std::string labelOf(const Graph& recording, const Fusions& fusions, std::size_t candidate) {
    constexpr std::size_t mostParts = 4;
    const Candidate& own = fusions.candidates[candidate];
    if (!own.name.empty() || own.refusal) {
        return own.name.empty() ? own.rule : own.name;
    }
    const std::vector<std::string> parts = partsOf(recording, fusions, candidate, mostParts);
    if (parts.size() < 2 || parts.size() > mostParts) {
        return own.rule;
    }
    const bool areAlike = std::ranges::count(parts, parts.front()) == std::ssize(parts);
    return areAlike ? fmt::format("{} {}s as one", parts.size(), parts.front()) : join(parts, " + ");
}

std::vector<std::size_t> stepsOf(const Fusions& fusions, std::size_t candidate) {
    std::vector<std::size_t> steps;
    for (const std::size_t need : fusions.candidates[candidate].needs) {
        std::ranges::copy(stepsOf(fusions, need), std::back_inserter(steps));
        steps.push_back(need);
    }
    return steps;
}

double trafficSavedBy(const Fusions& fusions, std::size_t candidate) {
    double bytes = fusions.candidates[candidate].bytesSaved;
    for (const std::size_t step : stepsOf(fusions, candidate)) {
        bytes += fusions.candidates[step].bytesSaved;
    }
    return bytes;
}

std::vector<Region> regionsOf(const Graph& recording, const Fusions& fusions, const Plan& ticked,
                              const Plan& offered) {
    std::vector<Region> regions;
    std::vector<bool> isTaken(recording.size());
    const std::optional<Compiled> compiled = Compiled::of(recording);
    // Candidates that were copied from one have the same words.
    std::map<std::pair<std::size_t, RegionState>, Region> worded;
    const auto like = [&](std::size_t index, RegionState state) {
        const Candidate& candidate = fusions.candidates[index];
        if (!fusions.abridged || !fusions.groups.empty() || candidate.refusal) {
            return regionOf(recording, fusions, index, state);
        }
        const auto [known, isNew] = worded.try_emplace({fusions.abridged->sources[index], state});
        Region region = isNew ? known->second = regionOf(recording, fusions, index, state) : known->second;
        region.id = index;
        region.ops = candidate.ops;
        return region;
    };
    const auto place = [&](std::vector<std::size_t> candidates, RegionState state) {
        std::ranges::stable_sort(candidates, std::greater(),
                                 [&](std::size_t index) { return fusions.candidates[index].ops.size(); });
        for (const std::size_t index : candidates) {
            const std::vector<RecordedId>& ops = fusions.candidates[index].ops;
            if (std::ranges::none_of(ops, [&](RecordedId op) { return isTaken[op.index()]; })) {
                std::ranges::for_each(ops, [&](RecordedId op) { isTaken[op.index()] = true; });
                regions.push_back(like(index, state));
                if (compiled) {
                    regions.back().story += fmt::format(
                        "\n{}.", coverageTexts.at(static_cast<std::size_t>(compiled->coverageOf(ops))));
                }
            }
        }
    };
    place(fusions.chosenIn(ticked), RegionState::Fused);
    place(fusions.chosenIn(offered), RegionState::Proposed);
    place(fusions.chosenIn(fusions.defaultPlan), RegionState::Proposed);
    std::vector<std::size_t> blocked;
    std::ranges::copy_if(std::views::iota(std::size_t{0}, fusions.candidates.size()),
                         std::back_inserter(blocked),
                         [&](std::size_t index) { return fusions.candidates[index].refusal.has_value(); });
    place(std::move(blocked), RegionState::Blocked);
    return regions;
}

} // namespace fusescope
