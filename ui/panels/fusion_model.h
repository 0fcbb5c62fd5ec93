// Fusion candidates grouped by rule, each with a tick that says whether it is in the plan.
#pragma once

#include "ui/document/document.h"

#include <QAbstractItemModel>

namespace fusescope {

class FusionModel : public QAbstractItemModel {
    Q_OBJECT
public:
    enum Column : std::uint8_t { Place, Gain, Result, ColumnCount };
    enum class Status : std::uint8_t { Any, Legal, Blocked, Ticked, Estimate, Failed };

    explicit FusionModel(Document& document, QObject* parent = nullptr);

    /// Keeps the candidates whose rule, place or reason holds the text. The rows follow in the background.
    void setFilter(const QString& text, Status status);
    [[nodiscard]] bool isFiltering() const { return listing_.isRunning(); }

    /// Nothing for a rule's row.
    [[nodiscard]] std::optional<std::size_t> candidateAt(const QModelIndex& index) const;
    [[nodiscard]] QModelIndex indexOf(std::size_t candidate) const;
    [[nodiscard]] QString ruleAt(const QModelIndex& index) const;

    [[nodiscard]] QModelIndex index(int row, int column, const QModelIndex& parent = {}) const override;
    [[nodiscard]] QModelIndex parent(const QModelIndex& child) const override;
    [[nodiscard]] int rowCount(const QModelIndex& parent = {}) const override;
    [[nodiscard]] int columnCount(const QModelIndex& parent = {}) const override;
    [[nodiscard]] QVariant data(const QModelIndex& index, int role) const override;
    [[nodiscard]] QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    [[nodiscard]] Qt::ItemFlags flags(const QModelIndex& index) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;

private:
    struct Section {
        std::string rule;
        std::vector<std::size_t> candidates; ///< The first that pass the filter.
        std::size_t count = 0;
        double gain = 0; ///< Of its candidates in the default plan.
    };

    void onDraft();
    void list();
    [[nodiscard]] QVariant ruleData(const Section& section, int column, int role) const;
    [[nodiscard]] QVariant candidateData(std::size_t index, int column, int role) const;

    Document& document_;
    /// What the rows are of. It lags behind the document while a new list is made.
    std::shared_ptr<const Graph> graph_;
    std::shared_ptr<const Draft> draft_;
    std::vector<Section> sections_;
    QString text_;
    Status status_ = Status::Any;
    Job listing_;
};

} // namespace fusescope
