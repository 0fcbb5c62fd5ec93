#include "graph/fusion/plan/groups.h"

#include "graph/core/error.h"
#include "graph/core/text.h"
#include "graph/fusion/rules/group.h"

#include <algorithm>
#include <charconv>
#include <format>

namespace fusescope {
namespace {

constexpr const char* whereIdsAre =
    "Use the ids of ops or layers in the JSON export: fusescope export SOURCE -o OUT.json";

bool overlap(const std::vector<NodeId>& sorted, const std::vector<NodeId>& others) {
    return std::ranges::any_of(others, [&](NodeId op) { return std::ranges::binary_search(sorted, op); });
}

Match matchOn(const Stage& stage, const Candidate& group, std::size_t recordingSize) {
    const std::vector<NodeId> shown = stage.shownAs(recordingSize);
    std::vector<NodeId> ops;
    ops.reserve(group.ops.size());
    for (const NodeId op : group.ops) {
        ops.push_back(shown[op.index()]);
    }
    Match match = rules::group::matchGroup(Context(*stage.graph), std::move(ops));
    match.name = group.name;
    return match;
}

std::vector<std::size_t> innermostFirst(const Fusions& fusions, const Plan& plan) {
    std::vector<std::size_t> groups;
    std::ranges::copy_if(plan, std::back_inserter(groups),
                         [&](std::size_t index) { return fusions.candidates[index].rule == groupRule; });
    std::ranges::stable_sort(groups, {},
                             [&](std::size_t index) { return fusions.candidates[index].ops.size(); });
    return groups;
}

void removeGroups(Fusions& fusions) {
    std::erase_if(fusions.candidates, [](const Candidate& candidate) { return candidate.rule == groupRule; });
    const auto isGone = [&](std::size_t index) { return index >= fusions.candidates.size(); };
    for (Candidate& candidate : fusions.candidates) {
        std::erase_if(candidate.alternatives, isGone);
    }
    if (std::erase_if(fusions.defaultPlan, isGone) > 0) {
        improve(fusions.defaultPlan, fusions);
    }
}

/// Groups may nest, but not overlap.
std::optional<Refusal> straddled(const Graph& recording, const Candidate& group, const Candidate& smaller) {
    const auto inside = [&](NodeId op) { return std::ranges::binary_search(group.ops, op); };
    const auto in = std::ranges::find_if(smaller.ops, inside);
    const auto out = std::ranges::find_if_not(smaller.ops, inside);
    if (in == smaller.ops.end() || out == smaller.ops.end()) {
        return std::nullopt;
    }
    return Refusal{std::format("{} is in another group with {}; take both, or undo that group",
                               mention(recording, *in), mention(recording, *out)),
                   *out};
}

} // namespace

Group groupOf(const Graph& recording, std::span<const NodeId> nodes, std::string name) {
    std::vector<bool> picked(recording.size());
    for (const NodeId id : nodes) {
        if (id.index() >= recording.size() || recording.isTensor(id)) {
            throw UsageError(std::format("Node {} is {}, and a group is made of ops.", id.index(),
                                         id.index() < recording.size() ? "a tensor" : "not in the recording"),
                             whereIdsAre);
        }
        picked[id.index()] = true;
    }
    Group group{std::move(name)};
    for (const NodeId id : recording.ids()) {
        const NodeId parent = recording.parent(id);
        picked[id.index()] = picked[id.index()] || (parent && picked[parent.index()]);
        if (picked[id.index()] && recording.isOp(id)) {
            group.ops.push_back(id);
        }
    }
    if (group.ops.empty()) {
        throw UsageError("The group is empty.", "Pick at least one op, or a layer that ran one.");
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
            throw UsageError(std::format("'{}' in --group is not an id.", part), whereIdsAre);
        }
        nodes.emplace_back(id);
    }
    return groupOf(recording, nodes, std::string(trimmed(text.substr(0, named ? equals : 0))));
}

void setGroups(Fusions& fusions, const std::shared_ptr<const Graph>& recording,
               const std::vector<Group>& groups, const MatchListener& listener) {
    removeGroups(fusions);
    std::vector<Candidate>& candidates = fusions.candidates;
    const std::size_t firstGroup = candidates.size();
    Plan all;
    for (const Group& group : groups) {
        all.insert(candidates.size());
        candidates.push_back({{.runnable = false}, std::string(groupRule), group.name, group.ops});
    }
    Stage stage = Stage::of(recording);
    std::vector<std::size_t> applied; // By MatchId.
    for (const std::size_t index : innermostFirst(fusions, all)) {
        Candidate& group = candidates[index];
        for (const std::size_t smaller : applied) {
            group.refusal = group.refusal ? group.refusal : straddled(*recording, group, candidates[smaller]);
        }
        if (group.refusal) {
            continue;
        }
        const std::vector<Match> matches{matchOn(stage, group, recording->size())};
        if (const std::optional<Refusal>& refusal = matches.front().refusal) {
            const NodeId obstacle = refusal->obstacle;
            group.refusal = {refusal->reason,
                             obstacle ? stage.recordedOps({&obstacle, 1}).front() : NodeId()};
            continue;
        }
        static_cast<Claim&>(group) = matches.front().claim;
        for (const NodeId op : matches.front().ops) {
            if (const MatchId maker = stage.madeBy[op.index()]) {
                group.needs.push_back(applied[maker.index()]);
                candidates[group.needs.back()].neededBy.push_back(index);
            }
        }
        for (std::size_t other = 0; other < firstGroup; ++other) {
            if (!candidates[other].refusal && overlap(group.ops, candidates[other].ops)) {
                group.alternatives.push_back(other);
                candidates[other].alternatives.push_back(index);
            }
        }
        if (listener) {
            listener(stage, groupRule, matches);
        }
        stage = applyMatches(stage, groupRule, matches);
        applied.push_back(index);
        choose(fusions.defaultPlan, fusions, index, true);
    }
}

std::vector<Group> groupsIn(const Fusions& fusions) {
    std::vector<Group> groups;
    for (const Candidate& candidate : fusions.candidates | std::views::reverse) {
        if (candidate.rule != groupRule) {
            break;
        }
        groups.insert(groups.begin(), {candidate.name, candidate.ops});
    }
    return groups;
}

Stage applyGroups(Stage stage, const Fusions& fusions, const Plan& plan) {
    for (const std::size_t index : innermostFirst(fusions, plan)) {
        const std::vector<Match> matches{matchOn(stage, fusions.candidates[index], fusions.recordingSize)};
        if (!matches.front().refusal) {
            stage = applyMatches(stage, groupRule, matches);
        }
    }
    return stage;
}

} // namespace fusescope
