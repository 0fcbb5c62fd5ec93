// A recording's candidates, with the user's groups, and which of them are in the plan.
#pragma once

#include "graph/export/plan_file.h"

namespace fusescope {

struct Choices {
    std::shared_ptr<const Fusions> fusions;
    Plan plan;

    /// The candidates of `rules`, or else of the file's or of all, with the file's groups and plan. Without
    /// a file, the plan is the default one. `misfits` is told of each entry that does not fit the recording.
    static Choices find(const std::shared_ptr<const Graph>& recording, std::vector<std::string> rules,
                        const PlanFile* file, std::vector<std::string>& misfits,
                        const std::stop_token& stop = {});

    /// What is verified, saved and advised on: the plan or, if nothing is chosen, the default one.
    [[nodiscard]] const Plan& planOrDefault() const { return plan.empty() ? fusions->defaultPlan : plan; }

    /// Puts other groups in place of the present ones. One that is new, and legal, goes into the plan.
    void replaceGroups(const std::shared_ptr<const Graph>& recording, const std::vector<Group>& groups);
};

/// How many there are, and the first. There must be one.
std::string misfitsText(const std::vector<std::string>& misfits);

/// Throws Error if every entry of the plan file at `path` is among the misfits.
void requireSomeFit(const PlanFile& file, const std::string& path, const std::vector<std::string>& misfits);

} // namespace fusescope
