// The whole picture in a corner of the canvas, with the part that is in sight.
#pragma once

#include <QImage>
#include <QWidget>

#include <memory>

namespace fusescope {

class PictureWidget;
struct Picture;

class Minimap : public QWidget {
    Q_OBJECT
public:
    explicit Minimap(PictureWidget& canvas);

    /// Takes its size from the picture, and goes to its corner.
    void place();

protected:
    void paintEvent(QPaintEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* /*event*/) override {}

private:
    void render();

    PictureWidget& canvas_;
    std::weak_ptr<const Picture> drawn_;
    QImage image_;
    QRgb background_ = 0;
};

} // namespace fusescope
