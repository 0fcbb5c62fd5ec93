#include "ui/panels/candidate_details.h"

#include "graph/core/text.h"
#include "graph/export/fusion_report.h"
#include "graph/export/report.h"
#include "ui/panels/sheet.h"
#include "ui/panels/source_code.h"

#include <QStringList>

#include <format>

namespace fusescope {
namespace {

/// Small boxes in a column.
QString chainOf(const QStringList& cells, const char* kind) {
    QString html = "<table width='100%' cellspacing='2' cellpadding='2'>";
    for (const QString& cell : cells) {
        html += QString("<tr><td align='center' class='") + kind + "'>" + cell + "</td></tr>";
    }
    return html + "</table>";
}

QString beforeAndAfter(const Graph& recording, const Candidate& candidate) {
    constexpr std::size_t mostOps = 12;
    QStringList before;
    for (const NodeId op : candidate.ops | std::views::take(mostOps)) {
        before << link(Target::Recorded, op.index(), shortName(recording.name(op)));
    }
    if (candidate.ops.size() > mostOps) {
        before << escaped(std::format("and {} more", candidate.ops.size() - mostOps));
    }
    QStringList after;
    for (const std::string& name : candidate.becomes) {
        after << escaped(name.substr(name.find_last_of(':') + 1));
    }
    return "<table width='100%' cellspacing='0'><tr><td width='42%' valign='middle'>" +
           chainOf(before, "before") +
           "</td><td align='center' valign='middle'>→</td><td width='52%' valign='middle'>" +
           (candidate.refusal ? chainOf({"blocked"}, "blocked") : chainOf(after, "after")) +
           "</td></tr></table>";
}

void addRelated(Sheet& sheet, const char* title, const Graph& recording, const Draft& draft,
                const std::vector<std::size_t>& others) {
    sheet.section(title);
    for (const std::size_t other : others | std::views::take(Sheet::longestList + 1)) {
        const Candidate& candidate = draft.fusions().candidates[other];
        sheet.richRow(candidate.rule, link(Target::Candidate, other, placeText(recording, candidate)) +
                                          (draft.choices.plan.contains(candidate.key) ? " (ticked)" : ""));
    }
}

} // namespace

QString describeCandidate(const Graph& recording, const Draft& draft, std::size_t index, const Check* check) {
    const Candidate& candidate = draft.fusions().candidates[index];
    Sheet sheet(candidate.rule, placeText(recording, candidate, 4));
    if (const std::optional<Refusal>& refusal = candidate.refusal) {
        sheet.wide("<span class='danger'>Blocked: " + escaped(refusal->reason) + ".</span>");
    } else if (check != nullptr) {
        sheet.wide(check->passed ? "<span class='good'>Verified: " + escaped(errorsText(*check)) + ".</span>"
                                 : "<span class='danger'>Failed: " + escaped(check->note) + ".</span>");
        sheet.row("speed", check->timing ? timingText(*check->timing) : "");
        sheet.row("note", check->passed ? check->note : "");
    }
    sheet.wide(beforeAndAfter(recording, candidate));
    if (const NodeId obstacle = candidate.refusal ? candidate.refusal->obstacle : NodeId()) {
        sheet.richRow("in the way", link(Target::Recorded, obstacle.index(), whereText(recording, obstacle)));
        sheet.wide(recording.site(obstacle) != nullptr ? contextOf(*recording.site(obstacle)) : QString());
    }
    if (!candidate.refusal) {
        sheet.row("removes", plural(candidate.opsRemoved, "op"));
        sheet.row("saves", "an estimated " + bytesText(candidate.bytesSaved) + " of memory traffic");
        sheet.row("runs", !candidate.runnable ? "no: there is no kernel for it, so it cannot be verified"
                          : check == nullptr  ? "yes; not verified yet"
                                              : "");
        sheet.row("range", rangesText(candidate));
        sheet.row("differs", candidate.caveat);
    }
    sheet.row("rule", summaryOf(candidate.rule));
    addRelated(sheet, "Needs", recording, draft, candidate.needs);
    addRelated(sheet, "Alternatives", recording, draft, candidate.alternatives);
    addRelated(sheet, "Needed by", recording, draft, candidate.neededBy);
    return sheet.html();
}

} // namespace fusescope
