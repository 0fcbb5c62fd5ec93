#include "graph/fusion/plan/groups.h"

#include "graph/core/error.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/fusion/match/group_match.h"
#include "graph/fusion/plan/apply.h"
#include "graph/fusion/plan/rewriter.h"

#include <algorithm>
#include <charconv>
#include <fmt/format.h>
#include <numeric>

namespace fusescope {
namespace {

constexpr const char* whereIdsAre =
    "Use the ids of ops or layers in the JSON export: fusescope export SOURCE -o OUT.json";

bool overlap(const std::vector<RecordedId>& sorted, const std::vector<RecordedId>& others) {
    return std::ranges::any_of(others, [&](NodeId op) { return std::ranges::binary_search(sorted, op); });
}

void removeGroups(Fusions& fusions) {
    bool wasChosen = false;
    for (; !fusions.groups.empty(); fusions.groups.pop_back()) {
        wasChosen = fusions.defaultPlan.erase(fusions.candidates.back().key) || wasChosen;
        fusions.removeLast();
    }
    for (Candidate& candidate : fusions.candidates) {
        std::erase_if(candidate.alternatives,
                      [&](std::size_t index) { return index >= fusions.candidates.size(); });
    }
    if (wasChosen) {
        improve(fusions.defaultPlan, fusions);
    }
}

void makeAlternatives(Fusions& fusions, std::size_t group, std::size_t other) {
    fusions.candidates[group].alternatives.push_back(other);
    fusions.candidates[other].alternatives.push_back(group);
}

/// A group can spoil a fusion that it shares no op with, as when it takes in the op that makes a constant
/// weight together with one that reads the input. That shows only by trying the group with `others`.
void findSpoiled(Fusions& fusions, const std::shared_ptr<const Graph>& recording, const Plan& others,
                 const std::vector<std::size_t>& groups) {
    const auto missedWith = [&](const std::vector<std::size_t>& chosen) {
        Plan plan = others;
        for (const std::size_t group : chosen) {
            choose(plan, fusions, group, true);
        }
        return missedBy(recording, fusions, plan);
    };
    if (missedWith(groups).empty()) {
        return;
    }
    for (std::vector<std::size_t> first; first.size() < groups.size();) {
        first.push_back(groups[first.size()]);
        for (const std::size_t spoiled : missedWith(first)) {
            makeAlternatives(fusions, first.back(), spoiled);
        }
    }
}

/// The plan with each legal candidate chosen that is not in it.
Plan withAlternatives(const Fusions& fusions, const Plan& plan) {
    Plan swapped = plan;
    for (std::size_t index = 0; index < fusions.firstGroup(); ++index) {
        if (!fusions.isChosen(plan, index)) {
            choose(swapped, fusions, index, true);
        }
    }
    return swapped;
}

/// Groups may nest, but not overlap.
std::optional<Refusal> straddled(const Graph& recording, const Candidate& group, const Candidate& smaller) {
    const auto inside = [&](NodeId op) { return std::ranges::binary_search(group.ops, op); };
    const auto in = std::ranges::find_if(smaller.ops, inside);
    const auto out = std::ranges::find_if_not(smaller.ops, inside);
    if (in == smaller.ops.end() || out == smaller.ops.end()) {
        return std::nullopt;
    }
    return Refusal{fmt::format("{} is in another group with {}; take both, or undo that group",
                               mention(recording, *in), mention(recording, *out)),
                   *out};
}

} // namespace

Group groupOf(const Graph& recording, std::span<const NodeId> nodes, std::string name) {
    std::vector<bool> picked(recording.size());
    for (const NodeId id : nodes) {
        if (id.index() >= recording.size() || recording.isTensor(id)) {
            throw UsageError(fmt::format("Node {} is {}, and a group is made of ops.", id.index(),
                                         id.index() < recording.size() ? "a tensor" : "not in the recording"),
                             whereIdsAre);
        }
        picked[id.index()] = true;
    }
    Group group{std::move(name)};
    for (const NodeId id : recording.ids()) {
        const NodeId parent = recording.parent(id);
        picked[id.index()] = picked[id.index()] || (parent && picked[parent.index()]);
        if (picked[id.index()] && recording.isOp(id) && recording.op(id).phase == Phase::Forward) {
            group.ops.emplace_back(id);
        }
    }
    if (group.ops.empty()) {
        throw UsageError("The group is empty.", "Pick at least one forward op, or a layer that ran one.");
    }
    return group;
}

Group parseGroup(const Graph& recording, std::string_view text) {
    const std::size_t equals = text.rfind('=');
    const bool named = equals != std::string_view::npos;
    std::vector<NodeId> nodes;
    for (const std::string& part : split(text.substr(named ? equals + 1 : 0), ',')) {
        std::uint32_t id = 0;
        const char* end = std::to_address(part.end());
        if (const auto read = std::from_chars(part.data(), end, id);
            read.ptr != end || read.ec != std::errc()) {
            throw UsageError(fmt::format("'{}' in --group is not an id.", part), whereIdsAre);
        }
        nodes.emplace_back(id);
    }
    return groupOf(recording, nodes, std::string(trimmed(text.substr(0, named ? equals : 0))));
}

std::vector<std::size_t> groupsInnermostFirst(const Fusions& fusions) {
    std::vector<std::size_t> groups(fusions.groups.size());
    std::iota(groups.begin(), groups.end(), fusions.firstGroup());
    std::ranges::stable_sort(groups, {},
                             [&](std::size_t index) { return fusions.candidates[index].ops.size(); });
    return groups;
}

Match matchOn(const Stage& stage, const Fusions& fusions, std::size_t candidate) {
    const Group& group = fusions.groups.at(candidate - fusions.firstGroup());
    const Renumbering<NodeId> shown = stage.shownAs(fusions.recordingSize);
    std::vector<NodeId> ops;
    ops.reserve(group.ops.size());
    for (const NodeId op : group.ops) {
        ops.push_back(
            shown[op] ? shown[op]
                      : throw UsageError("A group has an op that is not in the forward pass.", whereIdsAre));
    }
    Match match = matchGroup(Context(*stage.graph), std::move(ops));
    match.name = group.name;
    return match;
}

void setGroups(Fusions& fusions, const std::shared_ptr<const Graph>& recording,
               const std::vector<Group>& groups, const MatchListener& listener) {
    removeGroups(fusions);
    if (groups.empty()) {
        return;
    }
    const OpNames names(*recording);
    for (const Group& group : groups) {
        fusions.groups.push_back(group);
        fusions.add({{.runnable = false}, std::string(groupLabel), group.name, group.ops}, names);
    }
    std::vector<Candidate>& candidates = fusions.candidates;
    Stage stage = Stage::of(recording);
    std::vector<std::size_t> applied; // By MatchId.
    for (const std::size_t index : groupsInnermostFirst(fusions)) {
        Candidate& group = candidates[index];
        for (const std::size_t smaller : applied) {
            group.refusal = group.refusal ? group.refusal : straddled(*recording, group, candidates[smaller]);
        }
        if (group.refusal) {
            continue;
        }
        const std::vector<Match> matches{matchOn(stage, fusions, index)};
        if (const std::optional<Refusal>& refusal = matches.front().refusal) {
            group.refusal = {refusal->reason, stage.firstRecordedOp(refusal->obstacle)};
            continue;
        }
        static_cast<Claim&>(group) = matches.front().claim;
        for (const NodeId op : matches.front().ops) {
            if (const MatchId maker = stage.makerOf(op)) {
                group.needs.push_back(applied[maker.index()]);
                candidates[group.needs.back()].neededBy.push_back(index);
            }
        }
        for (std::size_t other = 0; other < fusions.firstGroup(); ++other) {
            if (!candidates[other].refusal && overlap(group.ops, candidates[other].ops)) {
                makeAlternatives(fusions, index, other);
            }
        }
        if (listener) {
            listener(stage, groupLabel, matches);
        }
        stage = applyMatches(std::move(stage), groupLabel, matches);
        applied.push_back(index);
    }
    findSpoiled(fusions, recording, fusions.defaultPlan, applied);
    if (const Plan swapped = withAlternatives(fusions, fusions.defaultPlan); swapped != fusions.defaultPlan) {
        findSpoiled(fusions, recording, swapped, applied);
    }
    for (const std::size_t index : applied) {
        choose(fusions.defaultPlan, fusions, index, true);
    }
}

} // namespace fusescope
