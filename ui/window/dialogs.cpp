#include "ui/window/dialogs.h"

#include "ui/panels/sheet.h"

#include <QFileDialog>
#include <QMessageBox>
#include <QPushButton>
#include <QRegularExpression>

namespace fusescope {
namespace {

QFileDialog* fileDialog(QWidget* parent, const QString& title, const QString& filters, const OnPath& then) {
    auto* dialog = new QFileDialog(parent, title, {}, filters);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setOption(QFileDialog::DontResolveSymlinks); // A virtual environment's Python is a link.
    QObject::connect(
        dialog, &QFileDialog::fileSelected, parent, [then](const QString& file) { then(file.toStdString()); },
        Qt::QueuedConnection);
    return dialog;
}

} // namespace

void askForFile(QWidget* parent, const QString& title, const QString& filters, const OnPath& then) {
    QFileDialog* dialog = fileDialog(parent, title, filters, then);
    dialog->setFileMode(QFileDialog::ExistingFile);
    dialog->open();
}

void askWhereToSave(QWidget* parent, const QString& title, const QString& filter, const std::string& source,
                    const OnPath& then) {
    static const QRegularExpression unwanted(R"(^.*[:/]|\.\w+$)");
    const QString suffix = filter.section("*.", -1).chopped(1);
    QFileDialog* dialog = fileDialog(parent, title, filter, then);
    dialog->setAcceptMode(QFileDialog::AcceptSave);
    dialog->setDefaultSuffix(suffix);
    // Without these, the name would be that of the model, or of the work that Save keeps beside a recording.
    const char* mark = suffix == "pt2" ? "-fused." : suffix == "plan.json" ? "-ticked." : ".";
    dialog->selectFile(QString::fromStdString(source).remove(unwanted) + mark + suffix);
    dialog->open();
}

void ask(QWidget* parent, const QString& question, const QString& details, const QList<Answer>& answers) {
    auto* box = new QMessageBox(QMessageBox::Question, "fusescope", question, QMessageBox::Cancel, parent);
    box->setAttribute(Qt::WA_DeleteOnClose);
    box->setTextFormat(Qt::PlainText);
    box->setInformativeText(details);
    box->setDefaultButton(QMessageBox::Cancel);
    for (const Answer& answer : answers) {
        QObject::connect(box->addButton(answer.button, QMessageBox::AcceptRole), &QPushButton::clicked,
                         parent, answer.then, Qt::QueuedConnection);
    }
    box->open();
}

void askToRun(QWidget* parent, const std::string& source, const std::function<void()>& then) {
    ask(parent, QObject::tr("Run the model that this recording names?"),
        plain(source) + QObject::tr("\n\nThat runs its code, and loads any pickles in its files."),
        {{QObject::tr("&Run it"), then}});
}

} // namespace fusescope
