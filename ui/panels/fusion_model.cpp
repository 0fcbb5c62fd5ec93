#include "ui/panels/fusion_model.h"

#include "graph/api/index.h"
#include "graph/core/text.h"
#include "graph/export/fusion_report.h"
#include "ui/panels/sheet.h"

#include <QGuiApplication>
#include <QPalette>

#include <format>

namespace fusescope {
namespace {

/// A rule's row has this for its internal id; a candidate's has its rule's row.
constexpr quintptr ruleRow = ~quintptr{0};

bool hasStatus(const Draft& draft, const Measured* measured, std::size_t index, FusionModel::Status status) {
    const Candidate& candidate = draft.fusions().candidates[index];
    const Check* check =
        measured != nullptr ? measured->proof.checkOf(draft.fusions().candidates[index]) : nullptr;
    return std::array{true,
                      !candidate.refusal,
                      candidate.refusal.has_value(),
                      draft.choices.plan.contains(candidate.key),
                      !candidate.refusal && !candidate.runnable,
                      check != nullptr && !check->passed}
        .at(static_cast<std::size_t>(status));
}

QBrush inkFor(bool passed) {
    const bool isDark = QGuiApplication::palette().color(QPalette::Base).lightness() < 128;
    return QColor(passed ? (isDark ? "#5fd3a6" : "#0a7350") : (isDark ? "#ff8a80" : "#b3261e"));
}

std::string resultText(const Candidate& candidate, const Check* check) {
    if (check == nullptr) {
        return candidate.refusal ? "blocked" : candidate.runnable ? "" : "estimate";
    }
    if (!check->passed) {
        return "failed";
    }
    if (const auto& timing = check->timing) {
        return timing->helps() || timing->hurts() ? std::format("ok, {:.2f}×", timing->speedup)
                                                  : "ok, no gain";
    }
    return check->error == 0 ? "ok, exact" : std::format("ok, {:.0e}", check->error);
}

} // namespace

FusionModel::FusionModel(Document& document, QObject* parent)
    : QAbstractItemModel(parent), document_(document) {
    connect(&document, &Document::draftChanged, this, &FusionModel::onDraft);
}

void FusionModel::setFilter(const QString& text, Status status) {
    text_ = text.trimmed();
    status_ = status;
    list();
}

void FusionModel::onDraft() {
    const bool sameCandidates = draft_ && draft_->choices.fusions == document_.draft()->choices.fusions;
    if (!sameCandidates || listing_.isRunning() || status_ == Status::Failed) {
        list();
        return;
    }
    draft_ = document_.draft();
    for (int row = 0; row < rowCount(); ++row) {
        const QModelIndex rule = index(row, Place);
        emit dataChanged(rule, rule.siblingAtColumn(Result));
        if (rowCount(rule) > 0) {
            emit dataChanged(index(0, Place, rule), index(rowCount(rule) - 1, Result, rule));
        }
    }
}

void FusionModel::list() {
    if (!document_.draft()) {
        return;
    }
    listing_.start([this, graph = document_.opened()->graph, draft = document_.draft(),
                    measured = document_.measured(), text = text_,
                    status = status_](const Job::Channel& channel) {
        std::vector<Section> sections;
        const Fusions& fusions = draft->fusions();
        for (std::size_t index = 0; index < fusions.candidates.size() && !channel.stop.stop_requested();
             ++index) {
            const Candidate& candidate = fusions.candidates[index];
            const auto holdsText = [&] {
                return plain(candidate.rule + " " + placeText(*graph, candidate) + " " +
                             candidate.refusal.value_or(Refusal()).reason)
                    .contains(text, Qt::CaseInsensitive);
            };
            if (!hasStatus(*draft, measured.get(), index, status) || (!text.isEmpty() && !holdsText())) {
                continue;
            }
            Section& section = sections.empty() || sections.back().rule != candidate.rule
                                   ? sections.emplace_back(candidate.rule)
                                   : sections.back();
            section.candidates.insert(section.candidates.end(), section.count++ < Index::mostRows ? 1 : 0,
                                      index);
            section.gain += fusions.defaultPlan.contains(candidate.key) ? candidate.bytesSaved : 0;
        }
        std::vector<std::string> headings = fusions.rules;
        headings.emplace_back(groupLabel);
        for (const std::string& rule : headings) { // Those that found nothing come last.
            if (text.isEmpty() && status == Status::Any &&
                std::ranges::count(sections, rule, &Section::rule) == 0) {
                sections.push_back({rule});
            }
        }
        return [=, this] {
            beginResetModel();
            graph_ = graph;
            draft_ = draft;
            sections_ = sections;
            endResetModel();
        };
    });
}

std::optional<std::size_t> FusionModel::candidateAt(const QModelIndex& index) const {
    if (!index.isValid() || index.internalId() == ruleRow) {
        return std::nullopt;
    }
    const std::vector<std::size_t>& candidates = sections_[index.internalId()].candidates;
    const auto row = static_cast<std::size_t>(index.row());
    const bool isCurrent = draft_->choices.fusions == document_.draft()->choices.fusions;
    return row < candidates.size() && isCurrent ? std::optional(candidates[row]) : std::nullopt;
}

QModelIndex FusionModel::indexOf(std::size_t candidate) const {
    for (std::size_t row = 0; row < sections_.size(); ++row) {
        const std::vector<std::size_t>& candidates = sections_[row].candidates;
        if (const auto found = std::ranges::lower_bound(candidates, candidate);
            found != candidates.end() && *found == candidate) {
            return createIndex(static_cast<int>(found - candidates.begin()), Place, row);
        }
    }
    return {};
}

QString FusionModel::ruleAt(const QModelIndex& index) const {
    return plain(
        sections_[index.internalId() == ruleRow ? static_cast<std::size_t>(index.row()) : index.internalId()]
            .rule);
}

QModelIndex FusionModel::index(int row, int column, const QModelIndex& parent) const {
    if (!hasIndex(row, column, parent)) {
        return {};
    }
    return createIndex(row, column, parent.isValid() ? static_cast<quintptr>(parent.row()) : ruleRow);
}

QModelIndex FusionModel::parent(const QModelIndex& child) const {
    return child.isValid() && child.internalId() != ruleRow
               ? createIndex(static_cast<int>(child.internalId()), Place, ruleRow)
               : QModelIndex();
}

int FusionModel::rowCount(const QModelIndex& parent) const {
    if (!parent.isValid()) {
        return static_cast<int>(sections_.size());
    }
    if (parent.internalId() != ruleRow || parent.column() != Place) {
        return 0;
    }
    return static_cast<int>(
        std::min(sections_[static_cast<std::size_t>(parent.row())].count, Index::mostRows + 1));
}

int FusionModel::columnCount(const QModelIndex& /*parent*/) const {
    return ColumnCount;
}

QVariant FusionModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) {
        return {};
    }
    if (role == Qt::TextAlignmentRole && index.column() != Place) {
        return QVariant::fromValue(Qt::AlignRight | Qt::AlignVCenter);
    }
    const auto row = static_cast<std::size_t>(index.row());
    if (index.internalId() == ruleRow) {
        return ruleData(sections_[row], index.column(), role);
    }
    const Section& section = sections_[index.internalId()];
    if (row < section.candidates.size()) {
        return candidateData(section.candidates[row], index.column(), role);
    }
    return role == Qt::DisplayRole && index.column() == Place
               ? plain(std::format("{} more: use the filter", section.count - row))
               : QVariant();
}

QVariant FusionModel::ruleData(const Section& section, int column, int role) const {
    const auto found = std::ranges::find(draft_->totals, section.rule, &RuleTotals::rule);
    const RuleTotals totals = found != draft_->totals.end() ? *found : RuleTotals();
    const auto& measured = document_.measured();
    const auto result = measured && measured->byRule.contains(section.rule)
                            ? std::optional(measured->byRule.at(section.rule))
                            : std::nullopt;
    if (role == Qt::DisplayRole && column == Place) {
        const std::string blocked =
            totals.blocked > 0 ? std::format(" legal, {} blocked", totals.blocked) : "";
        return plain(
            section.count == 0
                ? section.rule + (section.rule == groupLabel ? "  (select ops, then Ctrl+G)" : "  (none)")
            : section.count < totals.legal + totals.blocked
                ? std::format("{}  ({} of {})", section.rule, section.count, totals.legal + totals.blocked)
                : std::format("{}  ({}{})", section.rule, totals.legal, blocked));
    }
    if (role == Qt::DisplayRole && column == Gain) {
        return plain(section.gain > 0 ? bytesText(section.gain) : "");
    }
    if (role == Qt::DisplayRole && result) {
        return plain(result->failed > 0  ? std::format("{} failed", result->failed)
                     : result->after > 0 ? std::format("ok, {:.2f}×", result->before / result->after)
                                         : std::format("{} ok", result->passed));
    }
    if (role == Qt::ForegroundRole && (section.count == 0 || (column == Result && result))) {
        return section.count == 0 ? QGuiApplication::palette().placeholderText()
                                  : inkFor(result->failed == 0);
    }
    if (role == Qt::ToolTipRole) {
        return plain(summaryOf(section.rule));
    }
    if (role == Qt::CheckStateRole && column == Place && totals.legal > 0) {
        return totals.chosen == 0 ? Qt::Unchecked : totals.open == 0 ? Qt::Checked : Qt::PartiallyChecked;
    }
    return {};
}

QVariant FusionModel::candidateData(std::size_t index, int column, int role) const {
    const Candidate& candidate = draft_->fusions().candidates[index];
    const Check* check = document_.measured()
                             ? document_.measured()->proof.checkOf(draft_->fusions().candidates[index])
                             : nullptr;
    switch (role) {
    case Qt::DisplayRole:
        if (column == Gain) {
            return plain(candidate.bytesSaved > 0 ? bytesText(candidate.bytesSaved) : "");
        }
        return plain(
            column == Result
                ? resultText(candidate, check)
                : (candidate.refusal || draft_->fusions().defaultPlan.contains(candidate.key) ? "" : "or ") +
                      placeText(*graph_, candidate, 2));
    case Qt::CheckStateRole:
        return column != Place || candidate.refusal           ? QVariant()
               : draft_->choices.plan.contains(candidate.key) ? Qt::Checked
                                                              : Qt::Unchecked;
    case Qt::ToolTipRole:
        return "<p>" +
               escaped(placeText(*graph_, candidate) + (candidate.refusal  ? "\n" + candidate.refusal->reason
                                                        : check != nullptr ? "\n" + errorsText(*check)
                                                                           : "")) +
               "</p>";
    case Qt::ForegroundRole:
        if (column == Result && check != nullptr) {
            return inkFor(check->passed);
        }
        return candidate.refusal || column == Result ? QGuiApplication::palette().placeholderText()
                                                     : QVariant();
    default:
        return {};
    }
}

QVariant FusionModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal || section < 0 || section >= ColumnCount) {
        return {};
    }
    if (role == Qt::ToolTipRole) {
        return QStringList{tr("A tick draws the candidate fused"), tr("Memory traffic saved: an estimate"),
                           tr("The error or speed-up that Verify or Time measured")}[section];
    }
    return role == Qt::DisplayRole
               ? QStringList{tr("Tick to fuse"), tr("Est. saved"), tr("Measured")}[section]
               : QVariant();
}

Qt::ItemFlags FusionModel::flags(const QModelIndex& index) const {
    return QAbstractItemModel::flags(index).setFlag(Qt::ItemIsUserCheckable,
                                                    data(index, Qt::CheckStateRole).isValid());
}

bool FusionModel::setData(const QModelIndex& index, const QVariant& value, int role) {
    if (role != Qt::CheckStateRole || !flags(index).testFlag(Qt::ItemIsUserCheckable)) {
        return false;
    }
    const bool ticked = value.toInt() == Qt::Checked;
    if (const auto candidate = candidateAt(index)) {
        document_.edit(edits::tick(*candidate, ticked));
    } else if (index.internalId() == ruleRow) {
        document_.edit(edits::tickRule(ruleAt(index).toStdString(), ticked));
    }
    return true;
}

} // namespace fusescope
