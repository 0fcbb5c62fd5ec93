// The strip above the canvas that shows an error with its next step.
#pragma once

#include <QFrame>

class QLabel;
class QPushButton;

namespace fusescope {

class Banner : public QFrame {
    Q_OBJECT
public:
    explicit Banner(QWidget* parent = nullptr);

    /// With `offerOptions`, a button leads to the record dialog.
    void showError(const QString& cause, const QString& nextStep, bool offerOptions);

signals:
    void optionsWanted();

private:
    QLabel* cause_;
    QLabel* nextStep_;
    QPushButton* options_;
};

} // namespace fusescope
