#include "ui/window/save_model_dialog.h"

#include "graph/analysis/axes.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QDialog>
#include <QDialogButtonBox>
#include <QGroupBox>
#include <QLabel>
#include <QPushButton>
#include <QStyle>

namespace fusescope {
namespace {

QLabel* paragraph(const QString& text) {
    auto* label = new QLabel(text);
    label->setTextFormat(Qt::PlainText);
    label->setWordWrap(true);
    return label;
}

/// With their sizes, in the order of the inputs.
std::vector<std::pair<std::string, std::int64_t>> namedAxes(const Graph& recording) {
    std::vector<std::pair<std::string, std::int64_t>> axes;
    try {
        for (const auto& [input, names] : nameAxes(recording, recording.fact(dimsFact))) {
            for (std::size_t axis = 0; axis < names.size(); ++axis) {
                const std::pair named(names[axis], recording.type(input).shape[axis]);
                if (!named.first.empty() && std::ranges::count(axes, named) == 0) {
                    axes.push_back(named);
                }
            }
        }
    } catch (const Error&) {
        return {}; // Opening the recording has said that its names do not fit.
    }
    return axes;
}

} // namespace

void askHowToSave(QWidget* parent, const Graph& recording, const std::string& warning,
                  const std::function<void(ProofOptions)>& then) {
    auto* dialog = new QDialog(parent);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setObjectName("saveModel");
    dialog->setWindowTitle(QObject::tr("Save the fused model"));
    dialog->setMinimumWidth(440);
    auto* layout = new QVBoxLayout(dialog);
    layout->setSpacing(12);
    if (!warning.empty()) {
        auto* sign = new QLabel;
        sign->setPixmap(dialog->style()->standardIcon(QStyle::SP_MessageBoxWarning).pixmap(32));
        auto* row = new QHBoxLayout;
        row->addWidget(sign);
        row->addWidget(
            paragraph(
                QString::fromStdString(warning) +
                QObject::tr(" For trained ones, record it again with pretrained weights or a weights file.")),
            1);
        layout->addLayout(row);
    }

    auto* axes = new QGroupBox(QObject::tr("Axes that may have any size"));
    auto* column = new QVBoxLayout(axes);
    for (const auto& [name, size] : namedAxes(recording)) {
        auto* box =
            new QCheckBox(QObject::tr("%1 (recorded at %2)")
                              .arg(QString::fromStdString(name).replace('&', "&&"), QString::number(size)));
        box->setObjectName(QString::fromStdString(name));
        column->addWidget(box);
    }
    if (column->isEmpty()) {
        column->addWidget(paragraph(QObject::tr(
            "No axis has a name. To choose some, record the model again with named dimensions.")));
    }
    layout->addWidget(axes);
    auto* portable = new QCheckBox(QObject::tr("&Portable: plain aten ops, for any processor or device"));
    portable->setObjectName("portable");
    layout->addWidget(portable);

    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
    QPushButton* save = buttons->addButton(
        warning.empty() ? QObject::tr("&Save…") : QObject::tr("&Save anyway…"), QDialogButtonBox::AcceptRole);
    layout->addWidget(buttons);
    (warning.empty() ? save : buttons->button(QDialogButtonBox::Cancel))->setDefault(true);
    QObject::connect(buttons, &QDialogButtonBox::rejected, dialog, &QDialog::reject);
    QObject::connect(buttons, &QDialogButtonBox::accepted, dialog, [=] {
        ProofOptions options{.portable = portable->isChecked()};
        for (const QCheckBox* box : axes->findChildren<QCheckBox*>()) {
            if (box->isChecked()) {
                options.dynamic.push_back(box->objectName().toStdString());
            }
        }
        dialog->accept();
        then(std::move(options));
    });
    dialog->open();
}

} // namespace fusescope
