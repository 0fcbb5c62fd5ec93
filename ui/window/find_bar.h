// Finds layers and ops as the user types.
#pragma once

#include "ui/document/document.h"

#include <QWidget>

class QCheckBox;
class QLabel;
class QLineEdit;
class QTreeWidget;

namespace fusescope {

class FindBar : public QWidget {
    Q_OBJECT
public:
    explicit FindBar(Document& document, QWidget* parent = nullptr);

    void begin();
    /// To the next hit, or the one before.
    void step(bool forward);
    [[nodiscard]] bool isSearching() const { return searching_.isRunning(); }

signals:
    /// A node of the recording.
    void found(fusescope::NodeId node);
    void dismissed();

protected:
    void keyPressEvent(QKeyEvent* event) override;

private:
    void search(bool goes);
    void start(bool goes);
    void listHits();
    void showHit(bool goes);

    Document& document_;
    QLineEdit* query_;
    QCheckBox* pattern_;
    QLabel* count_;
    QTreeWidget* list_;
    std::shared_ptr<const std::vector<NodeId>> hits_;
    std::weak_ptr<const Shown> searched_;
    std::size_t current_ = 0;
    Job searching_;
};

} // namespace fusescope
