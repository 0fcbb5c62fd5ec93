#include "graph/api/choices.h"

#include "graph/api/background.h"
#include "graph/core/error.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {

Choices Choices::find(const std::shared_ptr<const Graph>& recording, std::vector<std::string> rules,
                      const PlanFile* file, std::vector<std::string>& misfits, const std::stop_token& stop) {
    if (rules.empty() && file != nullptr) {
        rules = file->rules;
    }
    const auto search = [&](const std::vector<Group>& adopted, std::vector<std::string>& faults) -> Choices {
        Fusions fusions = findFusions(recording, rulesNamed(rules), stop, {}, adopted);
        if (file != nullptr) {
            setGroups(fusions, recording, file->groupsIn(*recording));
        }
        Plan plan = file != nullptr ? file->planIn(*recording, fusions, faults) : fusions.defaultPlan;
        return {freedInBackground(std::move(fusions)), std::move(plan)};
    };
    std::vector<std::string> faults;
    Choices choices = search({}, faults);
    if (!faults.empty()) { // The rules may have changed since the plan was saved.
        std::vector<std::string> fewer;
        if (Choices guided = search(file->matchesIn(*recording), fewer); fewer.size() < faults.size()) {
            choices = std::move(guided);
            faults = std::move(fewer);
        }
    }
    misfits.insert(misfits.end(), faults.begin(), faults.end());
    return choices;
}

void Choices::replaceGroups(const std::shared_ptr<const Graph>& recording, const std::vector<Group>& groups) {
    Fusions changed = *fusions;
    setGroups(changed, recording, groups);
    Plan next = plan;
    for (const Candidate& old : fusions->candidates | std::views::drop(fusions->firstGroup())) {
        next.erase(old.key);
    }
    for (std::size_t index = changed.firstGroup(); index < changed.candidates.size(); ++index) {
        if (const CandidateKey key = changed.candidates[index].key;
            !fusions->keys->positions.contains(key) || plan.contains(key)) {
            choose(next, changed, index, true);
        }
    }
    *this = {freedInBackground(std::move(changed)), std::move(next)};
}

std::string misfitsText(const std::vector<std::string>& misfits) {
    return fmt::format("{} of the plan no longer fit. {}", misfits.size(), misfits.front());
}

void requireSomeFit(const PlanFile& file, const std::string& path, const std::vector<std::string>& misfits) {
    if (!misfits.empty() && misfits.size() == file.entries.size()) {
        throw Error(fmt::format("Nothing in {} fits this recording. {}", path, misfits.front()),
                    "Check that the plan was saved from the same model, in the same mode.");
    }
}

} // namespace fusescope
