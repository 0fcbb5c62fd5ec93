// The panel that shows the details of what is selected.
#pragma once

#include "ui/panels/sheet.h"

#include <QTextBrowser>

namespace fusescope {

class Inspector : public QTextBrowser {
    Q_OBJECT
public:
    explicit Inspector(QWidget* parent = nullptr);

    /// Stands in a Sheet where the drawing goes.
    static constexpr const char* drawingTag = "<!--drawing-->";

    /// Takes the rich text of a Sheet.
    void showDetails(const QString& html);
    /// A null image leaves its place empty.
    void setDrawing(const QImage& drawing);
    [[nodiscard]] int drawingWidth() const;

signals:
    void followed(fusescope::Target target, std::size_t number);
    /// Its width or its colours have changed.
    void drawingOutdated();

protected:
    void changeEvent(QEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    void render();

    QString html_;
    QImage drawing_;
    int width_ = 0;
};

} // namespace fusescope
