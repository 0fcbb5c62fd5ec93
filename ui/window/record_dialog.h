// Asks for a model, its inputs and its options.
#pragma once

#include "launch/request.h"
#include "ui/document/script_scan.h"

#include "ui/document/job.h"
#include <QDialog>

class QCheckBox;
class QComboBox;
class QFormLayout;
class QLabel;
class QLineEdit;
class QPlainTextEdit;
class QSpinBox;

namespace fusescope {

class RecordDialog : public QDialog {
    Q_OBJECT
public:
    /// `hint` says why the dialog appeared, if the user did not ask for it.
    RecordDialog(const Request& request, const QString& hint, QWidget* parent = nullptr);

    [[nodiscard]] Request request() const;

private:
    QWidget* withBrowse(QLineEdit* edit, QWidget* around = nullptr);

    void fill(const Request& request);
    void offerNames();
    void offerEnvironments();
    void onSource();
    void onModel();
    void check();

    Request initial_;
    QFormLayout* form_;
    QLineEdit* source_;
    QComboBox* model_;
    QPlainTextEdit* inputs_;
    QLabel* verdict_;
    QLineEdit* dims_;
    QLineEdit* init_;
    QLineEdit* kwargs_;
    QLineEdit* weights_;
    QComboBox* python_;
    QComboBox* mode_;
    QComboBox* device_;
    QSpinBox* seed_;
    QSpinBox* timeout_;
    QSpinBox* repeat_;
    QCheckBox* pretrained_;
    QCheckBox* statistics_;
    QCheckBox* compile_;
    QCheckBox* backward_;
    QCheckBox* slowPath_;
    QCheckBox* trust_;
    QPushButton* record_ = nullptr;
    QList<ScannedModel> scanned_;
    Job listing_;
    QString guessed_; ///< The inputs that the dialog filled in, which it may change again.
};

} // namespace fusescope
