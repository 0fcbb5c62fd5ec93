// Fusion candidates grouped by rule, each with a tick that says whether it is in the plan.
#pragma once

#include "ui/document/document.h"

#include <QAbstractItemModel>

namespace fusescope {

class FusionModel : public QAbstractItemModel {
    Q_OBJECT
public:
    enum Column : std::uint8_t { Place, Gain, ColumnCount };

    explicit FusionModel(Document& document, QObject* parent = nullptr);

    /// Nothing for a rule's row.
    [[nodiscard]] std::optional<std::size_t> candidateAt(const QModelIndex& index) const;

    [[nodiscard]] QModelIndex index(int row, int column, const QModelIndex& parent = {}) const override;
    [[nodiscard]] QModelIndex parent(const QModelIndex& child) const override;
    [[nodiscard]] int rowCount(const QModelIndex& parent = {}) const override;
    [[nodiscard]] int columnCount(const QModelIndex& parent = {}) const override;
    [[nodiscard]] QVariant data(const QModelIndex& index, int role) const override;
    [[nodiscard]] QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    [[nodiscard]] Qt::ItemFlags flags(const QModelIndex& index) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;

private:
    void reload();
    void refreshTicks();
    [[nodiscard]] QVariant ruleData(const RuleTotals& rule, int column, int role) const;
    [[nodiscard]] QVariant candidateData(std::size_t index, int column, int role) const;

    Document& document_;
    std::vector<RuleTotals> rules_;
};

} // namespace fusescope
