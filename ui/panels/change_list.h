// What differs from the recording that the open one is compared with.
#pragma once

#include "ui/document/document.h"

#include <QTreeWidget>

namespace fusescope {

class ChangeList : public QTreeWidget {
    Q_OBJECT
public:
    explicit ChangeList(Document& document, QWidget* parent = nullptr);

signals:
    /// Either may be no id.
    void changeChosen(fusescope::NodeId before, fusescope::NodeId after);
    void comparisonChanged(bool exists);

private:
    void refresh();

    Document& document_;
    std::shared_ptr<const Comparison> listed_;
};

} // namespace fusescope
