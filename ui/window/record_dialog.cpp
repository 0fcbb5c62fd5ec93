#include "ui/window/record_dialog.h"

#include "graph/core/text.h"

#include <QCheckBox>
#include <QComboBox>
#include <QDialogButtonBox>
#include <QFileDialog>
#include <QFormLayout>
#include <QLabel>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QPushButton>

namespace fusescope {
namespace {

QLabel* plainLabel(const QString& text) {
    auto* label = new QLabel(text);
    label->setTextFormat(Qt::PlainText);
    label->setWordWrap(true);
    return label;
}

QLineEdit* lineEdit(const std::string& text, const QString& placeholder) {
    auto* edit = new QLineEdit(QString::fromStdString(text));
    edit->setPlaceholderText(placeholder);
    return edit;
}

QCheckBox* checkBox(const QString& text, bool checked) {
    auto* box = new QCheckBox(text);
    box->setChecked(checked);
    return box;
}

} // namespace

RecordDialog::RecordDialog(Request request, const QString& hint, QWidget* parent)
    : QDialog(parent), initial_(std::move(request)),
      source_(lineEdit(initial_.source, tr("net.py:Net, net.pt2, torchvision:resnet18, hf:ID"))),
      inputs_(new QPlainTextEdit(QString::fromStdString(join(initial_.inputs, "\n")))),
      verdict_(plainLabel({})),
      weights_(lineEdit(initial_.weights, tr("A state dict, checkpoint or safetensors file"))),
      python_(lineEdit(initial_.python, tr("The one that fusescope was built with"))), mode_(new QComboBox),
      device_(new QComboBox),
      pretrained_(checkBox(tr("Download pretrained weights (torchvision, timm, hf)"), initial_.pretrained)),
      slowPath_(checkBox(tr("Open nn.Transformer layers that run as one op"), !initial_.fastPath)),
      trust_(checkBox(tr("Trust the file: allow pickled objects"), initial_.trust)) {
    setWindowTitle(tr("Record a model"));
    setMinimumWidth(560);
    source_->setObjectName("source");
    inputs_->setPlaceholderText(tr("One on each line: 1x3x224x224, or input_ids=1x16:int64"));
    inputs_->setTabChangesFocus(true);
    inputs_->setFixedHeight(fontMetrics().lineSpacing() * 4);
    verdict_->setForegroundRole(QPalette::PlaceholderText);
    mode_->addItems({tr("Default"), tr("Eval"), tr("Train")});
    mode_->setCurrentIndex(initial_.training ? 1 + static_cast<int>(*initial_.training) : 0);
    device_->addItems({"cpu", "meta", "cuda"});
    device_->setCurrentText(QString::fromStdString(initial_.device));

    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
    record_ = buttons->addButton(tr("Record"), QDialogButtonBox::AcceptRole);
    record_->setShortcut(Qt::CTRL | Qt::Key_Return);
    auto* form = new QFormLayout(this);
    if (!hint.isEmpty()) {
        form->addRow(plainLabel(hint));
    }
    form->addRow(tr("Model"), withBrowse(source_));
    form->addRow(tr("Inputs"), inputs_);
    form->addRow(" ", verdict_);
    form->addRow(tr("Weights"), withBrowse(weights_));
    form->addRow(tr("Python"), withBrowse(python_));
    form->addRow(tr("Mode"), mode_);
    form->addRow(tr("Device"), device_);
    for (QCheckBox* box : {pretrained_, slowPath_, trust_}) {
        form->addRow(" ", box);
    }
    form->addRow(plainLabel(tr("Recording runs the model's code, and .pt2 files hold pickles too.")));
    form->addRow(buttons);
    record_->setDefault(true);

    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    connect(source_, &QLineEdit::textChanged, this, &RecordDialog::check);
    connect(inputs_, &QPlainTextEdit::textChanged, this, &RecordDialog::check);
    check();
    (initial_.source.empty() ? static_cast<QWidget*>(source_) : inputs_)->setFocus();
}

Request RecordDialog::request() const {
    Request result = initial_;
    result.source = source_->text().trimmed().toStdString();
    result.inputs = split(inputs_->toPlainText().toStdString(), '\n');
    std::erase(result.inputs, "");
    result.weights = weights_->text().trimmed().toStdString();
    result.python = python_->text().trimmed().toStdString();
    result.training = mode_->currentIndex() == 0 ? std::nullopt : std::optional(mode_->currentIndex() == 2);
    result.device = device_->currentText().toStdString();
    result.pretrained = pretrained_->isChecked();
    result.fastPath = !slowPath_->isChecked();
    result.trust = trust_->isChecked();
    if (result.source != initial_.source) {
        result.dims.clear();
    }
    return result;
}

QWidget* RecordDialog::withBrowse(QLineEdit* edit) {
    auto* browse = new QPushButton(tr("Browse…"));
    browse->setAutoDefault(false);
    connect(browse, &QPushButton::clicked, this, [this, edit] {
        if (const QString file =
                QFileDialog::getOpenFileName(this, {}, {}, {}, nullptr, QFileDialog::DontResolveSymlinks);
            !file.isEmpty()) {
            edit->setText(file);
        }
    });
    auto* row = new QWidget;
    auto* layout = new QHBoxLayout(row);
    layout->setContentsMargins({});
    layout->addWidget(edit);
    layout->addWidget(browse);
    return row;
}

/// Says how the inputs were understood, as they are typed.
void RecordDialog::check() {
    const Request current = request();
    std::vector<std::string> understood;
    bool valid = !current.source.empty();
    try {
        for (const std::string& text : current.inputs) {
            const InputSpec spec = parseInput(text);
            understood.emplace_back(trimmed(spec.name + " " +
                                            (spec.file.empty() ? shapeText(spec.shape) : spec.file) + " " +
                                            spec.dtype));
        }
    } catch (const Error& error) {
        understood = {error.cause()};
        valid = false;
    }
    verdict_->setText(understood.empty() ? tr("Without any, the model's own example inputs.")
                                         : QString::fromStdString(join(understood, ", ")));
    record_->setEnabled(valid);
}

} // namespace fusescope
