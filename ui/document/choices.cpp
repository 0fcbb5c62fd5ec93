#include "ui/document/choices.h"

#include "ui/document/job.h"

#include <algorithm>

namespace fusescope {

Choices Choices::find(const std::shared_ptr<const Graph>& recording, std::vector<std::string> rules,
                      const PlanFile* file, std::vector<std::string>& misfits, const std::stop_token& stop) {
    if (rules.empty() && file != nullptr) {
        rules = file->rules;
    }
    Fusions fusions = findFusions(recording, rulesNamed(rules), stop);
    if (file != nullptr) {
        setGroups(fusions, recording, file->groupsIn(*recording));
    }
    Plan plan = file != nullptr ? file->planIn(*recording, fusions, misfits) : fusions.defaultPlan;
    return {freedInBackground(std::move(fusions)), std::move(plan)};
}

void Choices::replaceGroups(const std::shared_ptr<const Graph>& recording, const std::vector<Group>& groups) {
    const std::vector<Group> old = groupsIn(*fusions);
    const std::size_t first = fusions->candidates.size() - old.size();
    Fusions changed = *fusions;
    setGroups(changed, recording, groups);
    Plan next(plan.begin(), plan.lower_bound(first));
    for (std::size_t i = 0; i < groups.size(); ++i) {
        const auto was =
            static_cast<std::size_t>(std::ranges::find(old, groups[i].ops, &Group::ops) - old.begin());
        if (was == old.size() || plan.contains(first + was)) {
            choose(next, changed, first + i, true);
        }
    }
    *this = {freedInBackground(std::move(changed)), std::move(next)};
}

} // namespace fusescope
