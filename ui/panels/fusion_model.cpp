#include "ui/panels/fusion_model.h"

#include "graph/core/text.h"
#include "graph/export/report.h"

#include <QGuiApplication>
#include <QPalette>

#include <format>

namespace fusescope {
namespace {

/// A rule's row has this for its internal id; a candidate's has its rule's row.
constexpr quintptr ruleRow = ~quintptr{0};

QString qt(std::string_view text) {
    return QString::fromStdString(printable(text));
}

} // namespace

FusionModel::FusionModel(Document& document, QObject* parent)
    : QAbstractItemModel(parent), document_(document) {
    connect(&document, &Document::recordingChanged, this, &FusionModel::reload);
    connect(&document, &Document::optionsChanged, this, &FusionModel::refreshTicks);
    reload();
}

void FusionModel::reload() {
    beginResetModel();
    rules_ = document_.fusions() != nullptr ? totalsByRule(*document_.fusions()) : std::vector<RuleTotals>();
    endResetModel();
}

void FusionModel::refreshTicks() {
    for (int row = 0; row < rowCount(); ++row) {
        const QModelIndex rule = index(row, Place);
        emit dataChanged(rule, rule, {Qt::CheckStateRole});
        emit dataChanged(index(0, Place, rule), index(rowCount(rule) - 1, Place, rule), {Qt::CheckStateRole});
    }
}

std::optional<std::size_t> FusionModel::candidateAt(const QModelIndex& index) const {
    if (!index.isValid() || index.internalId() == ruleRow) {
        return std::nullopt;
    }
    return rules_[index.internalId()].first + static_cast<std::size_t>(index.row());
}

QModelIndex FusionModel::index(int row, int column, const QModelIndex& parent) const {
    if (!hasIndex(row, column, parent)) {
        return {};
    }
    return createIndex(row, column, parent.isValid() ? static_cast<quintptr>(parent.row()) : ruleRow);
}

QModelIndex FusionModel::parent(const QModelIndex& child) const {
    return candidateAt(child) ? createIndex(static_cast<int>(child.internalId()), Place, ruleRow)
                              : QModelIndex();
}

int FusionModel::rowCount(const QModelIndex& parent) const {
    if (!parent.isValid()) {
        return static_cast<int>(rules_.size());
    }
    if (candidateAt(parent) || parent.column() != Place) {
        return 0;
    }
    const RuleTotals& rule = rules_[static_cast<std::size_t>(parent.row())];
    return static_cast<int>(rule.legal + rule.blocked);
}

int FusionModel::columnCount(const QModelIndex& /*parent*/) const {
    return ColumnCount;
}

QVariant FusionModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) {
        return {};
    }
    if (role == Qt::TextAlignmentRole && index.column() == Gain) {
        return QVariant::fromValue(Qt::AlignRight | Qt::AlignVCenter);
    }
    const auto candidate = candidateAt(index);
    return candidate ? candidateData(*candidate, index.column(), role)
                     : ruleData(rules_[static_cast<std::size_t>(index.row())], index.column(), role);
}

QVariant FusionModel::ruleData(const RuleTotals& rule, int column, int role) const {
    if (role == Qt::DisplayRole && column == Place) {
        return qt(rule.blocked == 0
                      ? std::format("{} ({})", rule.rule, rule.legal)
                      : std::format("{} ({}, and {} blocked)", rule.rule, rule.legal, rule.blocked));
    }
    if (role == Qt::DisplayRole) {
        return qt(rule.legal > 0 ? bytesText(rule.bytesSaved) : "");
    }
    if (role == Qt::ToolTipRole) {
        return qt(rulesNamed({rule.rule}).front().summary);
    }
    if (role == Qt::CheckStateRole && column == Place && rule.legal > 0) {
        const Plan& plan = document_.options().plan;
        const auto ticked = static_cast<std::size_t>(std::distance(
            plan.lower_bound(rule.first), plan.lower_bound(rule.first + rule.legal + rule.blocked)));
        const Qt::CheckState some = ticked == rule.legal ? Qt::Checked : Qt::PartiallyChecked;
        return ticked == 0 ? Qt::Unchecked : some;
    }
    return {};
}

QVariant FusionModel::candidateData(std::size_t index, int column, int role) const {
    const Candidate& candidate = document_.fusions()->candidates[index];
    if (role == Qt::DisplayRole && column == Place) {
        return qt(placeText(*document_.opened()->graph, candidate));
    }
    if (role == Qt::DisplayRole) {
        return candidate.refusal ? tr("blocked") : qt(bytesText(candidate.bytesSaved));
    }
    if (!candidate.refusal) {
        const Qt::CheckState tick = document_.options().plan.contains(index) ? Qt::Checked : Qt::Unchecked;
        return role == Qt::CheckStateRole && column == Place ? tick : QVariant();
    }
    if (role == Qt::ToolTipRole) {
        return "<p>" + qt(candidate.refusal->reason).toHtmlEscaped() + "</p>";
    }
    return role == Qt::ForegroundRole ? QGuiApplication::palette().placeholderText() : QVariant();
}

QVariant FusionModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal || role != Qt::DisplayRole) {
        return {};
    }
    return section == Place ? tr("Tick to fuse") : tr("Traffic saved");
}

Qt::ItemFlags FusionModel::flags(const QModelIndex& index) const {
    return QAbstractItemModel::flags(index).setFlag(Qt::ItemIsUserCheckable,
                                                    data(index, Qt::CheckStateRole).isValid());
}

bool FusionModel::setData(const QModelIndex& index, const QVariant& value, int role) {
    if (role != Qt::CheckStateRole || !flags(index).testFlag(Qt::ItemIsUserCheckable)) {
        return false;
    }
    PictureOptions options = document_.options();
    const bool ticked = value.toInt() == Qt::Checked;
    for (int row = -1; row < rowCount(index); ++row) { // The row itself, then any below it.
        if (const auto candidate = candidateAt(row < 0 ? index : this->index(row, Place, index))) {
            choose(options.plan, *document_.fusions(), *candidate, ticked);
        }
    }
    document_.setOptions(options);
    return true;
}

} // namespace fusescope
