// A plan, its groups and the view as a JSON file that fits any recording of the same model.
// docs/formats.md describes it.
#pragma once

#include "graph/core/files.h"
#include "graph/fusion/plan/groups.h"
#include "graph/fusion/plan/proof.h"
#include "graph/view/view.h"

namespace fusescope {

struct PlanFile {

    struct Entry {
        std::string rule;
        std::string name;
        std::vector<OpName> ops;
        bool chosen = true; ///< A group is kept even when it is not.
    };

    std::vector<std::string> rules;
    std::vector<Entry> entries;
    std::optional<ViewOptions> view;
    std::optional<KeptProof> measured;

    static PlanFile of(const Graph& recording, const Fusions& fusions, const Plan& plan);
    /// Throws Error with the file's name and what is wrong where.
    static PlanFile parse(std::string_view text, const std::string& fileName);
    void write(Output& out) const;

    /// The groups whose ops the recording has.
    [[nodiscard]] std::vector<Group> groupsIn(const Graph& recording) const;
    /// Likewise its other entries, each under the name of its rule.
    [[nodiscard]] std::vector<Group> matchesIn(const Graph& recording) const;
    /// The candidates that the entries name. `misfits` gets a sentence for each that names none, or a blocked
    /// one.
    [[nodiscard]] Plan planIn(const Graph& recording, const Fusions& fusions,
                              std::vector<std::string>& misfits) const;
};

} // namespace fusescope
