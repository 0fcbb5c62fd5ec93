#include "ui/window/advice_dialog.h"

#include "graph/export/fusion_report.h"
#include "ui/panels/sheet.h"
#include "ui/panels/source_code.h"

#include <QDialog>
#include <QDialogButtonBox>
#include <QTextBrowser>
#include <QVBoxLayout>

namespace fusescope {
namespace {

QString adviceHtml(const Graph& recording, const Draft& draft, const Proof* proof) {
    const Plan& plan = draft.choices.planOrDefault();
    const std::vector<Advice> all = Adviser(recording).ranked(draft.fusions(), plan, proof);
    QString html = all.empty() ? QObject::tr("Plain torch has no line for any of these fusions.") : QString();
    for (const Advice& advice : all | std::views::take(Sheet::longestList)) {
        html += "<p style='margin-bottom:3px'><b>" + escaped(placeText(advice)) + "</b> &nbsp; " +
                escaped(gainText(advice)) + "</p>" + listingOf(advice.edit.code) +
                "<p class='muted' style='margin-top:3px'>" + escaped(usageOf(recording, advice)) + "</p>";
        html += advice.caution.empty() ? QString()
                                       : "<p style='margin-top:3px'>" + escaped(advice.caution) + "</p>";
    }
    return all.empty()
               ? html
               : html + "<p class='muted'>" + escaped(withoutEditText(draft.fusions(), plan, all)) + "</p>";
}

void showAdviceDialog(QWidget* parent, const QString& html) {
    auto* dialog = new QDialog(parent);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle(QObject::tr("What to write"));
    dialog->resize(780, 480);
    auto* text = new QTextBrowser;
    text->setObjectName("advice");
    text->document()->setDefaultStyleSheet(styleSheetFor(dialog->palette()));
    text->document()->setDocumentMargin(10);
    text->setHtml(html);
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Close);
    QObject::connect(buttons, &QDialogButtonBox::rejected, dialog, &QDialog::reject);
    auto* column = new QVBoxLayout(dialog);
    column->addWidget(text, 1);
    column->addWidget(buttons);
    dialog->show();
}

} // namespace

void showAdvice(QWidget* parent, Document& document) {
    if (document.awaitsSearch([parent, &document] { showAdvice(parent, document); })) {
        return;
    }
    document.inBackground(
        QObject::tr("Finding the edits"),
        [parent, graph = document.opened()->graph, draft = document.draft(), measured = document.measured()] {
            return [parent, html = adviceHtml(*graph, *draft, measured ? &measured->proof : nullptr)] {
                showAdviceDialog(parent, html);
            };
        });
}

} // namespace fusescope
