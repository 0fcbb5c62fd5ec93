// Asks for a model, its inputs and its options.
#pragma once

#include "ui/document/request.h"

#include <QDialog>

class QCheckBox;
class QComboBox;
class QLabel;
class QLineEdit;
class QPlainTextEdit;

namespace fusescope {

class RecordDialog : public QDialog {
    Q_OBJECT
public:
    /// `hint` says why the dialog appeared, if the user did not ask for it.
    RecordDialog(Request request, const QString& hint, QWidget* parent = nullptr);

    [[nodiscard]] Request request() const;

private:
    QWidget* withBrowse(QLineEdit* edit);
    void check();

    Request initial_;
    QLineEdit* source_;
    QPlainTextEdit* inputs_;
    QLabel* verdict_;
    QLineEdit* weights_;
    QLineEdit* python_;
    QComboBox* mode_;
    QComboBox* device_;
    QCheckBox* pretrained_;
    QCheckBox* slowPath_;
    QCheckBox* trust_;
    QPushButton* record_ = nullptr;
};

} // namespace fusescope
