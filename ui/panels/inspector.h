// The panel that shows the details of what is selected.
#pragma once

#include "graph/core/ids.h"

#include <QTextBrowser>

namespace fusescope {

class Inspector : public QTextBrowser {
    Q_OBJECT
public:
    explicit Inspector(QWidget* parent = nullptr);

    /// Takes the rich text of details.h.
    void showDetails(const QString& html);

signals:
    void nodeClicked(fusescope::NodeId node);
};

} // namespace fusescope
