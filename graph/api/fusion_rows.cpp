#include "graph/api/fusion_rows.h"

#include "graph/core/text.h"
#include "graph/export/fusion_report.h"
#include "graph/export/report.h"
#include "graph/fusion/plan/plan_regions.h"
#include <fmt/format.h>

namespace fusescope {
namespace {

constexpr std::size_t mostFamilies = 200; ///< On a shelf.
constexpr std::size_t mostMembers = 2000; ///< In all.

class RowMaker {
public:
    RowMaker(const Graph& recording, const Fusions& fusions, const Proof* proof)
        : recording_(recording), fusions_(fusions), proof_(proof) {}

    [[nodiscard]] FusionRow rowOf(std::string title, std::vector<std::size_t> members) const {
        FusionRow row{std::move(title), placesText(recording_, fusions_, members)};
        double traffic = 0;
        for (const std::size_t member : members) {
            const Candidate& candidate = fusions_.candidates[member];
            const Check* check = proof_ != nullptr ? proof_->checkOf(candidate) : nullptr;
            if (row.reason.empty()) {
                row.reason = candidate.refusal                    ? candidate.refusal->reason
                             : check != nullptr && !check->passed ? check->note
                                                                  : "";
            }
            if (!candidate.refusal) {
                traffic += trafficSavedBy(fusions_, member);
                row.isTickable = true;
            }
        }
        row.traffic = traffic > 0 ? "≈ " + bytesText(traffic) : "";
        if (proof_ != nullptr) {
            const Tested tested(fusions_, *proof_, members);
            row.result = tested.text();
            row.failed = tested.failed > 0;
        }
        const Candidate& first = fusions_.candidates[members.front()];
        const Check* check = proof_ != nullptr ? proof_->checkOf(first) : nullptr;
        if (!first.refusal && !first.runnable && !row.failed && (check == nullptr || check->kernel.empty())) {
            row.result = "estimate";
        }
        row.members = std::move(members);
        return row;
    }

    [[nodiscard]] bool isAccepted(const Family& family, std::size_t member, const TextFilter& accepts) const {
        const FusionRow row = rowOf(family.label, {member});
        const Candidate& candidate = fusions_.candidates[member];
        return accepts(join(
            {candidate.rule, row.title, row.place, placeText(recording_, candidate), row.reason, row.result},
            "\n"));
    }

    void add(FusionRow& shelf, const Family& family, const std::vector<std::size_t>& members) {
        shelf.members.insert(shelf.members.end(), members.begin(), members.end());
        FusionRow row = rowOf(family.label, members);
        if (row.isTickable && family.shelf != Shelf::Other && family.shelf != Shelf::Group) {
            shelf.isTickable = true;
        }
        if (shelf.children.size() >= mostFamilies) {
            shelf.children.resize(mostFamilies + 1, {"More: use the filter"});
            return;
        }
        for (const std::size_t member : members | std::views::take(members.size() > 1 ? members.size() : 0)) {
            if (listed_++ >= mostMembers) {
                row.children.push_back({"More: use the filter"});
                break;
            }
            FusionRow& child = row.children.emplace_back(rowOf("", {member}));
            child.title = std::exchange(child.place, {});
            child.reason = child.reason == row.reason ? "" : child.reason;
        }
        shelf.children.push_back(std::move(row));
    }

private:
    const Graph& recording_;
    const Fusions& fusions_;
    const Proof* proof_;
    std::size_t listed_ = 0;
};

void countTicks(const std::vector<FusionRow>& rows, const std::vector<bool>& flags,
                std::vector<std::size_t>& counts) {
    for (const FusionRow& row : rows) {
        std::size_t count = 0;
        for (const std::size_t member : row.members) {
            count += flags[member] ? 1U : 0U;
        }
        counts.push_back(count);
        countTicks(row.children, flags, counts);
    }
}

} // namespace

std::vector<FusionRow> fusionRows(const Graph& recording, const Draft& draft, const Proof* proof,
                                  const TextFilter& accepts) {
    std::vector<FusionRow> shelves{
        {"Proposed"},
        {proof != nullptr && !proof->kernels.empty() ? "With generated kernels"
                                                     : "Estimates, with no kernel"},
        {"Your groups"},
        {"Blocked"},
        {.title = "Smaller steps and alternatives", .isOpen = static_cast<bool>(accepts)}};
    RowMaker maker(recording, draft.fusions(), proof);
    for (const Family& family : draft.catalogue->families) {
        std::vector<std::size_t> members = family.members;
        std::erase_if(members, [&](std::size_t member) {
            return accepts && !maker.isAccepted(family, member, accepts);
        });
        if (!members.empty()) {
            maker.add(shelves.at(static_cast<std::size_t>(family.shelf)), family, members);
        }
    }
    std::erase_if(shelves, [](const FusionRow& shelf) { return shelf.members.empty(); });
    for (FusionRow& shelf : shelves) {
        shelf.title += fmt::format(" ({})", grouped(shelf.members.size()));
    }
    return shelves;
}

std::vector<std::size_t> ticksIn(const std::vector<FusionRow>& rows, const Draft& draft) {
    std::vector<std::size_t> counts;
    countTicks(rows, draft.fusions().flagsOf(draft.choices.plan), counts);
    return counts;
}

} // namespace fusescope
