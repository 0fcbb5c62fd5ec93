#include "ui/panels/candidate_details.h"

#include "graph/analysis/compiled.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/export/fusion_report.h"
#include "graph/export/report.h"
#include "graph/fusion/plan/advice.h"
#include "graph/fusion/plan/plan_regions.h"
#include "ui/panels/inspector.h"
#include "ui/panels/source_code.h"
#include <QStringList>
#include <fmt/format.h>

namespace fusescope {
namespace {

QStringList linksTo(const Graph& recording, const Draft& draft, const std::vector<std::size_t>& others,
                    std::size_t most) {
    QStringList links;
    for (const std::size_t other : others | std::views::take(most)) {
        links << link(Target::Candidate, other, labelOf(recording, draft.fusions(), other)) +
                     (draft.isTicked(other) ? " (fused)" : "");
    }
    return links;
}

std::array<std::pair<const char*, std::vector<std::size_t>>, 3> relativesOf(const Fusions& fusions,
                                                                            std::size_t index) {
    return {{{"Smaller steps", stepsOf(fusions, index)},
             {"Larger steps", fusions.candidates[index].neededBy},
             {"Alternatives", fusions.candidates[index].alternatives}}};
}

QString styled(const char* kind, const std::string& text) {
    return QString("<span class='") + kind + "'>" + escaped(text) + "</span>";
}

/// What is known for sure: why it is blocked, or what was measured.
QString verdictOn(const Draft& draft, std::size_t index, const Measured* measured) {
    const Candidate& candidate = draft.fusions().candidates[index];
    const Check* check = measured != nullptr ? measured->proof.checkOf(candidate) : nullptr;
    if (candidate.refusal) {
        return styled("danger", "Blocked: " + candidate.refusal->reason + ".");
    }
    if (check == nullptr) {
        return styled("muted",
                      candidate.runnable ? "Not verified or timed yet."
                      : candidate.generable
                          ? "Estimate only. To verify and time it, tick Generate kernels in the Fusions menu."
                          : "Estimate only: no kernel runs it, so it cannot be verified or timed.");
    }
    if (!check->passed) {
        return styled("danger", "Failed: " + check->note + ".");
    }
    const Tested tested(draft.fusions(), measured->proof, {&index, 1});
    const std::vector<std::size_t>& family = draft.catalogue->familyOf(index).members;
    const std::string all = family.size() > 1 && family.size() < 5000
                                ? fmt::format(" All {}: {}.", family.size(),
                                              Tested(draft.fusions(), measured->proof, family).text())
                                : "";
    if (!candidate.runnable && check->kernel.empty()) {
        return styled("good", "Verified.") +
               styled("muted", " torch runs it op by op, so only a generated kernel would gain.");
    }
    return styled("good", check->kernel.empty() ? "Verified." : "Verified, as a generated kernel.") +
           escaped(!check->timing ? ""
                                  : fmt::format(" Timed alone: {}, {} to {}.{}", tested.text(),
                                                durationText(nanosecondsIn(tested.before)),
                                                durationText(nanosecondsIn(tested.after)), all));
}

void addAdvice(Sheet& sheet, const Graph& recording, const Fusions& fusions, std::size_t index) {
    Adviser adviser(recording);
    if (const auto found = adviser.editWithin(fusions, index)) {
        sheet.section("What to write");
        sheet.row(found->first == index ? "at" : "for a smaller step, at",
                  linesOf(recording, fusions.candidates[found->first]));
        sheet.wide(listingOf(found->second.code));
        sheet.wide(styled("muted", usageOf(recording, found->second)));
        if (const std::string caution = adviser.cautionFor(fusions, found->first); !caution.empty()) {
            sheet.wide(escaped(caution));
        }
    }
}

std::string savingText(const Fusions& fusions, std::size_t index) {
    std::size_t removed = fusions.candidates[index].opsRemoved;
    for (const std::size_t step : stepsOf(fusions, index)) {
        removed += fusions.candidates[step].opsRemoved;
    }
    return fmt::format("{}, and an estimated {} of memory traffic", plural(removed, "op"),
                       bytesText(trafficSavedBy(fusions, index)));
}

} // namespace

std::string stateText(const Draft& draft, std::size_t index, const Measured* measured) {
    const Candidate& candidate = draft.fusions().candidates[index];
    const bool isOther = draft.catalogue->familyOf(index).shelf == Shelf::Other;
    const char* state = candidate.refusal                                     ? "blocked"
                        : draft.isTicked(index)                               ? "fused"
                        : !isOther                                            ? "proposed"
                        : draft.fusions().defaultPlan.contains(candidate.key) ? "a smaller step"
                                                                              : "an alternative";
    const Check* check = measured != nullptr ? measured->proof.checkOf(candidate) : nullptr;
    return state +
           std::string(candidate.refusal || candidate.runnable || (check != nullptr && !check->kernel.empty())
                           ? ""
                           : ", estimate only");
}

QString describeCandidate(const Index& indexed, const Draft& draft, std::size_t index,
                          const Measured* measured) {
    const Graph& recording = *indexed.graph;
    const Candidate& candidate = draft.fusions().candidates[index];
    Sheet sheet(labelOf(recording, draft.fusions(), index),
                placeText(recording, candidate, 4) + " · " + stateText(draft, index, measured));
    sheet.wide(verdictOn(draft, index, measured));
    sheet.wide(Inspector::drawingTag);
    if (const NodeId obstacle = candidate.refusal ? candidate.refusal->obstacle : NodeId()) {
        sheet.richRow("in the way", link(Target::Recorded, obstacle.index(), whereText(recording, obstacle)));
        sheet.wide(recording.site(obstacle) != nullptr ? contextOf(*recording.site(obstacle)) : QString());
    }
    if (!candidate.refusal) {
        sheet.row("saves", savingText(draft.fusions(), index));

        sheet.row("range", rangesText(candidate));
        sheet.row("differs", candidate.caveat);
    }
    if (const std::optional<Compiled>& compiled = indexed.findings.compiled) {
        sheet.row("compiled",
                  coverageTexts.at(static_cast<std::size_t>(compiled->coverageOf(candidate.ops))));
    }
    sheet.row("source", linesOf(recording, candidate));
    sheet.row("rule", candidate.rule + ": " + std::string(summaryOf(candidate.rule)));
    addAdvice(sheet, recording, draft.fusions(), index);
    const Check* check = measured != nullptr ? measured->proof.checkOf(candidate) : nullptr;
    if (check != nullptr && check->passed) {
        sheet.section(candidate.needs.empty() ? "Measured" : "Measured, for the last step");
        sheet.row("accuracy", errorsText(*check));
        sheet.row("speed-up", check->timing ? timingText(*check->timing) : "");
        sheet.row("note", check->note);
        sheet.row("machine", check->timing ? measured->timedOn : measured->verifiedOn);
    }
    for (const auto& [title, others] : relativesOf(draft.fusions(), index)) {
        sheet.section(title);
        sheet.wide(linksTo(recording, draft, others, Sheet::longestList).join("<br>"));
    }
    if (check != nullptr && measured->proof.kernels.contains(check->kernel)) {
        sheet.section("Generated code");
        sheet.wide(listingOf(measured->proof.kernels.at(check->kernel)));
    }
    return sheet.html();
}

QString describeBriefly(const Graph& recording, const Draft& draft, std::size_t index,
                        const Measured* measured) {
    const Fusions& fusions = draft.fusions();
    QStringList lines{styled("muted", placesText(recording, fusions, {&index, 1}) + " · " +
                                          stateText(draft, index, measured))};
    if (const Candidate& candidate = fusions.candidates[index]; candidate.refusal) {
        lines << escaped("The rule: " + std::string(summaryOf(candidate.rule)) + ".");
    } else {
        lines << escaped("Saves " + savingText(fusions, index) + ".");
    }
    lines << verdictOn(draft, index, measured);
    if (const auto& refusal = fusions.candidates[index].refusal; refusal && refusal->obstacle) {
        lines << styled("muted", "In the way: ") +
                     link(Target::Recorded, refusal->obstacle.index(), mention(recording, refusal->obstacle));
    }
    for (const auto& [title, others] : relativesOf(fusions, index)) {
        if (!others.empty()) {
            lines << styled("muted", title + std::string(": ")) +
                         linksTo(recording, draft, others, 4).join(", ");
        }
    }
    return "<p>" + lines.join("</p><p>") + "</p>";
}

void addFusionsOf(Sheet& sheet, const Graph& recording, const Draft& draft, NodeId op) {
    sheet.section("Fusions");
    const std::vector<std::size_t> holding = draft.catalogue->holding(op);
    if (holding.empty()) {
        sheet.wide(escaped("None. " + whyUnfused(recording, draft.fusions(), op)));
    }
    for (const std::size_t index : holding | std::views::take(8)) {
        const std::optional<Refusal>& refusal = draft.fusions().candidates[index].refusal;
        sheet.wide(link(Target::Candidate, index, labelOf(recording, draft.fusions(), index)) + " · " +
                   (refusal ? styled("danger", "blocked: " + refusal->reason)
                            : styled("muted", stateText(draft, index))));
    }
}

} // namespace fusescope
