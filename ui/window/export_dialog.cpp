#include "ui/window/export_dialog.h"

#include "graph/api/options.h"
#include "graph/api/touring.h"
#include "ui/canvas/painter_surface.h"
#include "ui/canvas/painting.h"

#include <QComboBox>
#include <QDialogButtonBox>
#include <QFormLayout>
#include <QLabel>
#include <QLineEdit>
#include <QPushButton>

#include "launch/installation.h"
#include <QCheckBox>
#include <QScrollArea>
#include <QScrollBar>
#include <fmt/format.h>

namespace fusescope {
namespace {

constexpr QSize previewSize(640, 420);

} // namespace

Exhibit::Exhibit(const Document& document, Theme colours)
    : opened(document.opened()), picture(document.picture()), twin(document.twin()),
      options(document.options()), choices(document.draft()->choices), isSearched(document.isSearched()),
      theme(std::move(colours)),
      caption(document.options().view.style ? document.options().view.style->caption : "") {}

Exhibit Exhibit::settled(const std::stop_token& stop) const {
    Exhibit result = *this;
    if (std::exchange(result.fitsPaper, false)) {
        PictureOptions own = options;
        own.outlines = false;
        own.view.paper = paper;
        own.view.depth.reset();
        own.view.chosen.reset();
        own.view.opened.clear();
        own.view.openedWhole.clear();
        result.picture = std::make_shared<const Picture>(
            Illustrator(opened->graph, installation().layout).draw(own, choices, stop));
    }
    return result;
}

Page Exhibit::page() const {
    return (twin ? Page{twin->scene, theme, caption, &picture->scene} : Page{picture->scene, theme, caption})
        .arranged(paper);
}

std::string Exhibit::writeTo(const std::string& path) const {
    const Format& format = formatOf(path, isTrace);
    Exhibit exhibit = settled();
    std::string warning;
    if (exhibit.twin && format.showsOnePicture()) {
        exhibit.twin.reset();
        warning = "This format cannot show two pictures side by side, so it lacks the one on the left.";
    }
    const Page drawn = exhibit.page();
    std::optional<Tour> tour;
    if (format.shows == Format::Shows::Tour) {
        const Choices offered = !isSearched ? Chooser().choose(opened->graph, [](const std::string&) {})
                                            : Choices{choices.fusions, choices.planOrDefault()};
        PictureOptions own = options;
        own.fused = !choices.plan.empty(); // A page shows ticks in no other way.
        Style style = own.view.style ? *own.view.style : Style();
        style.caption = caption;
        style.theme = theme.background == Theme::dark().background ? "dark" : "";
        own.view.style = std::make_shared<const Style>(std::move(style));
        tour = tourOf(opened->graph, own, offered, installation().layout);
    }
    const Subject subject{*opened->graph, &drawn, tour ? &*tour : nullptr,
                          [&](const std::string& text) { warning = text; }};
    writeFileWith(path, [&](Output& out) { writeAs(out, format, subject, paintFile); });
    return warning;
}

ExportDialog::ExportDialog(const Document& document, QWidget* parent)
    : QDialog(parent), exhibit_(document, Theme::light()), format_(new QComboBox), theme_(new QComboBox),
      paper_(new QComboBox), caption_(new QLineEdit(QString::fromStdString(exhibit_.caption))),
      source_(new QCheckBox(tr("Quote the &source code around each op"))), preview_(new QLabel),
      note_(new QLabel) {
    setWindowTitle(tr("Export"));
    format_->setObjectName("format");
    for (const Format& format : allFormats()) {
        format_->addItem(
            QString::fromStdString(fmt::format("{} (*{})", format.title, format.suffixes.front())));
    }
    theme_->addItems({"light", "dark", "print"});
    if (const auto& style = document.options().view.style; style && !style->theme.empty()) {
        theme_->setCurrentText(QString::fromStdString(style->theme));
    }
    paper_->setObjectName("paper");
    paper_->addItems({tr("As large as the picture"), "A4", "Letter", "16:9"});
    caption_->setObjectName("caption");
    caption_->setPlaceholderText(tr("A line of text under the picture"));
    source_->setObjectName("source");
    source_->setChecked(true);
    preview_->setObjectName("preview");
    preview_->setAccessibleName(tr("Preview"));

    preview_->setAlignment(Qt::AlignCenter);
    auto* pane = new QScrollArea;
    pane->setWidget(preview_);
    pane->setWidgetResizable(true);
    pane->setFocusPolicy(Qt::NoFocus);
    pane->setMinimumSize(previewSize + QSize(24, 0));
    connect(pane->horizontalScrollBar(), &QScrollBar::rangeChanged, pane,
            [pane](int /*least*/, int most) { pane->horizontalScrollBar()->setValue(most / 2); });
    note_->setForegroundRole(QPalette::PlaceholderText);

    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
    QPushButton* accept = buttons->addButton(tr("Export…"), QDialogButtonBox::AcceptRole);
    auto* form = new QFormLayout(this);
    form->addRow(pane);
    form->addRow(note_);
    form->addRow(tr("&Format"), format_);
    form->addRow(tr("&Theme"), theme_);
    form->addRow(tr("&Page"), paper_);
    fits_ = new QCheckBox(tr("&Open only what fits the page, and mark no fusions"));
    fits_->setObjectName("fits");
    fits_->setChecked(true);
    form->addRow("", fits_);
    form->addRow(tr("&Caption"), caption_);
    form->addRow("", source_);
    form->addRow(buttons);
    accept->setDefault(true); // Only once it is in the dialog.
    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    connect(format_, &QComboBox::currentIndexChanged, this, &ExportDialog::refresh);
    connect(theme_, &QComboBox::currentIndexChanged, this, &ExportDialog::refresh);
    connect(paper_, &QComboBox::currentIndexChanged, this, &ExportDialog::refresh);
    connect(caption_, &QLineEdit::textChanged, this, &ExportDialog::refresh);
    connect(source_, &QCheckBox::toggled, this, &ExportDialog::refresh);
    connect(fits_, &QCheckBox::toggled, this, &ExportDialog::refresh);
    format_->setFocus();
    refresh();
}

QString ExportDialog::filter() const {
    return format_->currentText();
}

void ExportDialog::refresh() {
    const Format& format = allFormats()[static_cast<std::size_t>(format_->currentIndex())];
    const bool isPicture = format.isPicture();
    const bool isTour = format.shows == Format::Shows::Tour;
    exhibit_.isTrace = format.isTrace;
    exhibit_.options.withSource = source_->isChecked();
    source_->setVisible(isTour);
    const auto& style = exhibit_.picture->scene.view.options.style;
    exhibit_.theme = Theme::named(theme_->currentText().toStdString());
    exhibit_.theme.font = style ? style->font : "";
    exhibit_.caption = caption_->text().toStdString();
    for (QWidget* widget : std::initializer_list<QWidget*>{theme_, paper_, caption_, preview_}) {
        widget->setEnabled(isPicture);
    }
    paper_->setEnabled(isPicture && !isTour);
    exhibit_.paper = paper_->isEnabled() && paper_->currentIndex() > 0
                         ? std::optional(parsePaper(paper_->currentText().toStdString()))
                         : std::nullopt;
    fits_->setVisible(exhibit_.paper && !exhibit_.twin);
    exhibit_.fitsPaper = exhibit_.paper && !exhibit_.twin && fits_->isChecked();
    rendering_.start([this, isPicture, isTour, dropsTwin = format.showsOnePicture(), asked = exhibit_,
                      ratio = devicePixelRatio()](const Job::Channel& channel) {
        Exhibit exhibit = asked.settled(channel.stop);
        exhibit.twin = dropsTwin ? nullptr : exhibit.twin;
        const Page page = exhibit.page();
        const Size size = page.paper.value_or(page.size());
        const QString note =
            !isPicture ? tr("It holds every layer and op, whatever is drawn.")
            : isTour
                ? tr("It opens on this picture%1, and has one of every layer too. It needs only a browser.")
                      .arg(exhibit.options.fused || exhibit.choices.plan.empty()
                               ? ""
                               : tr(" with the ticks as fused ops"))
            : page.warning().empty() ? tr("%1 × %2 points. The View menu sets what is drawn.")
                                           .arg(size.width, 0, 'f', 0)
                                           .arg(size.height, 0, 'f', 0)
                                     : QString::fromStdString(page.warning());
        return [this, note, warns = isPicture && !isTour && !page.warning().empty(),
                image = renderPreview(page, previewSize.width(), ratio)] {
            note_->setStyleSheet(warns ? "color: #dc463c" : "");
            note_->setText(note);
            preview_->setPixmap(QPixmap::fromImage(image));
        };
    });
}

} // namespace fusescope
