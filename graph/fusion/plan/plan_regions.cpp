#include "graph/fusion/plan/plan_regions.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/compiled.h"
#include "graph/core/text.h"
#include "graph/fusion/plan/abridged.h"
#include "graph/fusion/plan/proof.h"

#include <algorithm>
#include <fmt/format.h>
#include <numeric>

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
    story += candidate.caveat.empty() ? "" : "\n" + candidate.caveat;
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

bool isOnlyEstimated(const Candidate& candidate, const Proof* proof) {
    const Check* check = proof != nullptr ? proof->checkOf(candidate) : nullptr;
    return !candidate.refusal && !candidate.runnable &&
           (check == nullptr || !check->passed || check->kernel.empty());
}

Region regionOf(const Graph& graph, const Fusions& fusions, const Proof* proof, std::size_t index,
                RegionState state) {
    const Candidate& candidate = fusions.candidates[index];
    Region region{index, labelOf(graph, fusions, index), {}, state, isOnlyEstimated(candidate, proof)};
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

RegionPool poolOf(const Graph& recording, const Fusions& fusions, const Proof* proof) {
    std::vector<std::uint32_t> sizes(fusions.candidates.size());
    std::ranges::transform(fusions.candidates, sizes.begin(),
                           [](const Candidate& each) { return static_cast<std::uint32_t>(each.ops.size()); });
    std::vector<std::uint32_t> order(sizes.size());
    std::iota(order.begin(), order.end(), 0U);
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t index) { return sizes[index]; });

    RegionPool pool;
    pool.entries.reserve(order.size());
    pool.ops.reserve(order.size(), std::accumulate(sizes.begin(), sizes.end(), std::size_t{0}));
    // Candidates that were copied from one have the same label.
    const std::span sources = fusions.abridged ? fusions.abridged->sources : std::span<const std::uint32_t>();
    std::unordered_map<std::uint32_t, std::uint32_t> labels;
    for (const std::size_t index : order) {
        const auto own = [&] { return pool.numberOf(labelOf(recording, fusions, index)); };
        if (index < sources.size() && !labels.contains(sources[index])) {
            labels[sources[index]] = own();
        }
        const Candidate& candidate = fusions.candidates[index];
        pool.add(index, index < sources.size() ? labels.at(sources[index]) : own(),
                 candidate.refusal ? RegionState::Blocked : RegionState::Proposed,
                 isOnlyEstimated(candidate, proof), candidate.ops);
    }
    pool.describe = [&recording, &fusions, proof, order = std::move(order),
                     compiled = Compiled::of(recording)](RegionPool::Pick pick) {
        Region region = regionOf(recording, fusions, proof, order[pick.entry], pick.state);
        if (compiled) {
            const Coverage coverage = compiled->coverageOf(fusions.candidates[region.id].ops);
            region.story += fmt::format("\n{}.", coverageTexts.at(static_cast<std::size_t>(coverage)));
        }
        return region;
    };
    return pool;
}

std::vector<RegionPool::Pick> picksOf(const RegionPool& pool, const Fusions& fusions, const Plan& ticked,
                                      const Plan& offered) {
    // Each takes its turn among the entries of its rank, and ranks take theirs in this order.
    enum class Rank : std::uint8_t { Ticked, Offered, Usual, Blocked, None };
    const std::array flags{fusions.flagsOf(ticked), fusions.flagsOf(offered),
                           fusions.flagsOf(fusions.defaultPlan)};
    std::vector<Rank> ranks(pool.entries.size());
    std::ranges::transform(pool.entries, ranks.begin(), [&](const RegionPool::Entry& entry) {
        return flags[0][entry.number]                ? Rank::Ticked
               : flags[1][entry.number]              ? Rank::Offered
               : flags[2][entry.number]              ? Rank::Usual
               : entry.usual == RegionState::Blocked ? Rank::Blocked
                                                     : Rank::None;
    });
    std::vector<RegionPool::Pick> picks;
    std::vector<std::uint8_t> isTaken(fusions.recordingSize);
    const std::span taken(isTaken);
    for (const auto& [rank, state] : {std::pair(Rank::Ticked, RegionState::Fused),
                                      {Rank::Offered, RegionState::Proposed},
                                      {Rank::Usual, RegionState::Proposed},
                                      {Rank::Blocked, RegionState::Blocked}}) {
        for (auto at = std::ranges::find(ranks, rank); at != ranks.end();
             at = std::find(at + 1, ranks.end(), rank)) {
            const auto entry = static_cast<std::uint32_t>(at - ranks.begin());
            const std::span<const RecordedId> ops = pool.ops[entry];
            if (std::ranges::none_of(ops, [taken](RecordedId op) { return taken[op.index()] != 0; })) {
                std::ranges::for_each(ops, [taken](RecordedId op) { taken[op.index()] = 1; });
                picks.push_back({entry, state});
            }
        }
    }
    return picks;
}

std::vector<Region> regionsOf(const Graph& recording, const Fusions& fusions, const Plan& ticked,
                              const Plan& offered) {
    const RegionPool pool = poolOf(recording, fusions);
    std::vector<Region> regions;
    for (const RegionPool::Pick pick : picksOf(pool, fusions, ticked, offered)) {
        regions.push_back(pool.describe(pick));
        regions.back().ops = fusions.candidates[regions.back().id].ops;
    }
    return regions;
}

} // namespace fusescope
