#include "graph/api/edits.h"

#include "graph/core/text.h"

#include <algorithm>
#include <format>

namespace fusescope {
namespace {

using Recording = std::shared_ptr<const Graph>;

template <class Accept>
void tickEach(Choices& choices, bool ticked, const Accept& accept) {
    for (std::size_t index = 0; index < choices.fusions->candidates.size(); ++index) {
        if ((!ticked || choices.fusions->isChosen(choices.fusions->defaultPlan, index)) &&
            accept(choices.fusions->candidates[index])) {
            choose(choices.plan, *choices.fusions, index, ticked);
        }
    }
}

std::string likenessOf(const Graph& graph, const Candidate& candidate) {
    std::string likeness = candidate.rule;
    for (const NodeId op : candidate.ops) {
        std::string path = graph.parent(op) ? graph.name(graph.parent(op)) : "";
        const auto leaf = static_cast<std::ptrdiff_t>(path.rfind('.') + 1);
        path.erase(
            std::remove_if(path.begin(), path.begin() + leaf, [](char c) { return c >= '0' && c <= '9'; }),
            path.begin() + leaf);
        likeness += std::format("\n{} {} {}", graph.name(op), graph.op(op).site.index(), path);
    }
    return likeness;
}

/// The group's place among the groups. Throws if the list has changed since it was picked.
std::vector<Group>::iterator placeOf(std::vector<Group>& groups, const Choices& choices,
                                     std::size_t candidate) {
    const std::size_t place = candidate - choices.fusions->firstGroup();
    if (place >= groups.size()) {
        throw Error("That is not a group.", "Select one under 'group' in the Fusions panel.");
    }
    return groups.begin() + static_cast<std::ptrdiff_t>(place);
}

} // namespace

namespace edits {

Edit tick(std::size_t candidate, bool ticked) {
    return [=](Choices& choices, const Recording&) {
        if (candidate < choices.fusions->candidates.size()) {
            choose(choices.plan, *choices.fusions, candidate, ticked);
        }
    };
}

Edit tickRule(std::string rule, bool ticked) {
    return [rule = std::move(rule), ticked](Choices& choices, const Recording&) {
        tickEach(choices, ticked, [&](const Candidate& candidate) { return candidate.rule == rule; });
        for (std::size_t index = 0; ticked && index < choices.fusions->candidates.size(); ++index) {
            const Candidate& candidate = choices.fusions->candidates[index];
            const auto isOwnChoice = [&](std::size_t other) {
                return choices.fusions->isChosen(choices.plan, other) &&
                       choices.fusions->candidates[other].rule == rule;
            };
            if (candidate.rule == rule && std::ranges::none_of(candidate.alternatives, isOwnChoice)) {
                choose(choices.plan, *choices.fusions, index, true);
            }
        }
    };
}

Edit tickRepeats(std::size_t candidate, bool ticked) {
    return [=](Choices& choices, const Recording& recording) {
        const std::vector<Candidate>& all = choices.fusions->candidates;
        const std::string likeness = candidate < all.size() ? likenessOf(*recording, all[candidate]) : "";
        for (std::size_t index = 0; index < all.size() && candidate < all.size(); ++index) {
            if (all[index].rule == all[candidate].rule && likenessOf(*recording, all[index]) == likeness) {
                choose(choices.plan, *choices.fusions, index, ticked);
            }
        }
    };
}

Edit tickAll(bool ticked) {
    return [=](Choices& choices, const Recording&) {
        choices.plan = ticked ? choices.fusions->defaultPlan : Plan();
    };
}

Edit group(std::vector<NodeId> nodes) {
    return [nodes = std::move(nodes)](Choices& choices, const Recording& recording) {
        std::vector<Group> groups = choices.fusions->groups;
        Group added = groupOf(*recording, nodes, std::format("group {}", groups.size() + 1));
        if (std::ranges::count(groups, added.ops, &Group::ops) > 0) {
            throw Error("These ops are a group already.", "Tick it in the Fusions panel.");
        }
        groups.push_back(std::move(added));
        Choices changed = choices;
        changed.replaceGroups(recording, groups);
        // A new group may also be what spoils an older, larger one.
        for (std::size_t index = changed.fusions->firstGroup(); index < changed.fusions->candidates.size();
             ++index) {
            const std::optional<Refusal>& refusal = changed.fusions->candidates[index].refusal;
            if (refusal && (index >= choices.fusions->candidates.size() ||
                            !choices.fusions->candidates[index].refusal)) {
                throw Obstructed("These ops cannot be one: " + refusal->reason + ".",
                                 "Add the op that is ringed in red, or select fewer.", refusal->obstacle);
            }
        }
        choices = std::move(changed);
    };
}

Edit renameGroup(std::size_t candidate, std::string name) {
    return [candidate, name = std::move(name)](Choices& choices, const Recording& recording) {
        std::vector<Group> groups = choices.fusions->groups;
        placeOf(groups, choices, candidate)->name = name;
        choices.replaceGroups(recording, groups);
    };
}

Edit ungroup(std::size_t candidate) {
    return [=](Choices& choices, const Recording& recording) {
        std::vector<Group> groups = choices.fusions->groups;
        groups.erase(placeOf(groups, choices, candidate));
        choices.replaceGroups(recording, groups);
    };
}

Edit useRules(std::vector<std::string> rules) {
    return [rules = std::move(rules)](Choices& choices, const Recording& recording) {
        PlanFile file = PlanFile::of(*recording, *choices.fusions, choices.plan);
        file.rules = rules;
        std::vector<std::string> misfits;
        choices = Choices::find(recording, {}, &file, misfits);
    };
}

Edit applyPlanFile(std::string path) {
    return [path = std::move(path)](Choices& choices, const Recording& recording) {
        const PlanFile file = PlanFile::parse(readFile(path), path);
        std::vector<std::string> misfits;
        Choices found = Choices::find(recording, {}, &file, misfits);
        requireSomeFit(file, path, misfits);
        choices = std::move(found);
    };
}

} // namespace edits

} // namespace fusescope
