#include "graph/api/edits.h"

#include "graph/fusion/plan/plan_regions.h"
#include <algorithm>
#include <fmt/format.h>

namespace fusescope {
namespace {

using Recording = std::shared_ptr<const Graph>;

/// The group's place among the groups. Throws if the list has changed since it was picked.
std::vector<Group>::iterator placeOf(std::vector<Group>& groups, const Choices& choices,
                                     std::size_t candidate) {
    const std::size_t place = candidate - choices.fusions->firstGroup();
    if (place >= groups.size()) {
        throw Error("That is not a group.", "Select one under 'Your groups' in the Fusions panel.");
    }
    return groups.begin() + static_cast<std::ptrdiff_t>(place);
}

} // namespace

namespace edits {

Edit tick(std::vector<std::size_t> candidates, bool ticked) {
    return [candidates = std::move(candidates), ticked](Choices& choices, const Recording&) {
        const Fusions& fusions = *choices.fusions;
        const auto isChosen = [&](std::size_t index) { return fusions.isChosen(choices.plan, index); };
        for (const std::size_t candidate : candidates) {
            if (candidate >= fusions.candidates.size() || isChosen(candidate) == ticked) {
                continue;
            }
            choose(choices.plan, fusions, candidate, ticked);
            for (const std::size_t step : stepsOf(fusions, candidate) | std::views::reverse) {
                if (std::ranges::none_of(fusions.candidates[step].neededBy, isChosen)) {
                    choose(choices.plan, fusions, step, false);
                }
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
        Group added = groupOf(*recording, nodes, fmt::format("group {}", groups.size() + 1));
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

Edit carryOver(Recording earlier, Choices theirs, std::vector<Edit> pending,
               std::function<void(const std::string&)> tell) {
    return [earlier = std::move(earlier), theirs = std::move(theirs), pending = std::move(pending),
            tell = std::move(tell)](Choices& choices, const Recording& recording) {
        Choices latest = theirs;
        std::ranges::for_each(pending, [&](const Edit& change) { change(latest, earlier); });
        const PlanFile file = PlanFile::of(*earlier, *latest.fusions, latest.plan);
        std::vector<std::string> misfits;
        choices = Choices::find(recording, {}, &file, misfits);
        if (!misfits.empty()) {
            tell(misfitsText(misfits));
        }
    };
}

Edit applyPlanFile(std::string path, std::function<void(const std::string&)> tell) {
    return [path = std::move(path), tell = std::move(tell)](Choices& choices, const Recording& recording) {
        const PlanFile file = PlanFile::parse(readFile(path), path);
        std::vector<std::string> misfits;
        Choices found = Choices::find(recording, {}, &file, misfits);
        requireSomeFit(file, path, misfits);
        choices = std::move(found);
        if (!misfits.empty()) {
            tell(misfitsText(misfits));
        }
    };
}

} // namespace edits

} // namespace fusescope
