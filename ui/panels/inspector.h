// The panel that shows the details of what is selected.
#pragma once

#include "ui/panels/sheet.h"

#include <QTextBrowser>

namespace fusescope {

class Inspector : public QTextBrowser {
    Q_OBJECT
public:
    explicit Inspector(QWidget* parent = nullptr);

    /// Takes the rich text of a Sheet.
    void showDetails(const QString& html);

signals:
    void followed(fusescope::Target target, std::size_t number);

protected:
    void changeEvent(QEvent* event) override;

private:
    void render();

    QString html_;
};

} // namespace fusescope
