#include "ui/window/find_bar.h"

#include "graph/api/finding.h"
#include "ui/document/query.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QKeyEvent>
#include <QLabel>
#include <QLineEdit>

#include "graph/core/node_text.h"
#include "graph/view/op_text.h"
#include "ui/panels/sheet.h"
#include <QHeaderView>
#include <QToolButton>
#include <QTreeWidget>

namespace fusescope {

FindBar::FindBar(Document& document, QWidget* parent)
    : QWidget(parent), document_(document), query_(new QLineEdit), pattern_(new QCheckBox(tr("Regex"))),
      count_(new QLabel), list_(new QTreeWidget) {
    query_->setObjectName("query");
    query_->setAccessibleName(tr("Find"));
    query_->setPlaceholderText(tr("Name, class, shape or source line"));
    pattern_->setObjectName("regex");
    pattern_->setToolTip(tr("Read the text as a regular expression"));
    count_->setObjectName("hits");
    count_->setTextFormat(Qt::PlainText);
    list_->setObjectName("results");
    list_->setAccessibleName(tr("What was found"));
    list_->setColumnCount(3);
    list_->setHeaderHidden(true);
    list_->setRootIsDecorated(false);
    list_->setFocusPolicy(Qt::NoFocus);
    list_->setTextElideMode(Qt::ElideLeft);
    list_->header()->setSectionResizeMode(QHeaderView::Stretch);
    list_->hide();
    connect(list_, &QTreeWidget::clicked, this, [this](const QModelIndex& index) {
        if (hits_) {
            current_ = static_cast<std::size_t>(index.row());
            showHit(true);
        }
    });
    auto* layout = new QHBoxLayout;
    auto* column = new QVBoxLayout(this);
    column->setContentsMargins(8, 0, 6, 4);
    column->setSpacing(4);
    column->addLayout(layout);
    column->addWidget(list_);
    layout->setSpacing(5);
    layout->addWidget(query_, 1);
    layout->addWidget(count_);
    layout->addWidget(pattern_);
    const auto addButton = [&](const QString& text, const QString& name,
                               const std::function<void()>& action) {
        auto* button = new QToolButton;
        button->setText(text);
        button->setToolTip(name);
        button->setAccessibleName(name);
        button->setAutoRaise(true);
        connect(button, &QToolButton::clicked, this, action);
        layout->addWidget(button);
    };
    addButton("↑", tr("Previous (Shift+Enter)"), [this] { step(false); });
    addButton("↓", tr("Next (Enter)"), [this] { step(true); });
    addButton("×", tr("Close (Escape)"), [this] { emit dismissed(); });
    connect(this, &FindBar::dismissed, this, &QWidget::hide);
    connect(query_, &QLineEdit::textChanged, this, [this] { search(false); });
    connect(pattern_, &QCheckBox::toggled, this, [this] { search(false); });
    connect(&document, &Document::recordingChanged, this, [this] { search(false); });
    connect(&document, &Document::pictureChanged, this, [this] {
        if (hits_ && searched_.lock() != document_.picture()->shown) { // Other ops may be fused in it.
            start(false);
        }
    });
    connect(&searching_, &Job::failed, count_,
            [this](const Error& error) { count_->setText(QString::fromStdString(error.cause())); });
    hide();
}

void FindBar::begin() {
    show();
    query_->setFocus();
    query_->selectAll();
}

/// Typing only counts the hits. Going to each on the way would open the layers around them all.
void FindBar::search(bool goes) {
    hits_.reset();
    if (query_->text().isEmpty() || !document_.opened()) {
        searching_.stop();
        count_->clear();
        list_->hide();
        return;
    }
    start(goes);
}

/// If the hit that was gone to last is found again, it stays the current one.
void FindBar::start(bool goes) {
    searched_ = document_.picture()->shown;
    searching_.start([=, this, index = document_.index(), shown = document_.picture()->shown,
                      query = query_->text(), isPattern = pattern_->isChecked()](const Job::Channel&) {
        const TextFilter accepts = filterOf(query, isPattern);
        return [=, this,
                hits = std::make_shared<const std::vector<NodeId>>(
                    withFusedHits(findNodes(*index->graph, index->findings.axes, accepts), *index->graph,
                                  *shown->stage.graph, accepts))] {
            const NodeId last = hits_ && current_ < hits_->size() ? (*hits_)[current_] : NodeId();
            hits_ = hits;
            current_ = goes ? 0 : static_cast<std::size_t>(std::ranges::find(*hits, last) - hits->begin());
            listHits();
            showHit(goes);
        };
    });
}

void FindBar::step(bool forward) {
    if (!hits_) {
        search(true);
    } else if (const std::size_t count = hits_->size(); count > 0) {
        current_ =
            forward ? (current_ + 1 >= count ? 0 : current_ + 1) : (current_ == 0 ? count - 1 : current_ - 1);
        showHit(true);
    }
}

void FindBar::listHits() {
    constexpr std::size_t mostListed = 500;
    constexpr int mostInView = 6;
    const Graph& graph = *document_.opened()->graph;
    const Picture& picture = *document_.picture();
    list_->clear();
    for (const NodeId hit : *hits_ | std::views::take(mostListed)) {
        const NodeId layer = graph.isLayer(hit) ? hit : graph.parent(hit);
        const NodeId shown = graph.isOp(hit) ? picture.shownAs(hit) : NodeId();
        const bool isFused = shown && picture.graph().isOp(shown) && picture.graph().op(shown).fusion;
        const NodeId result =
            isFused ? picture.graph().op(shown).firstResult : document_.index()->findings.results[hit];
        new QTreeWidgetItem(
            list_, {plain(graph.isLayer(hit) ? calleeText(graph, hit)
                          : isFused          ? describeOp(picture.graph(), shown).name
                                             : std::string(shortName(graph.name(hit)))),
                    plain(layer ? graph.name(layer) : "") +
                        (layer && graph.layer(layer).call > 0 ? tr(" #%1").arg(graph.layer(layer).call) : ""),
                    plain(result ? shapeText((isFused ? picture.graph() : graph).type(result).shape) : "")});
    }
    list_->setFixedHeight(
        (std::min(list_->topLevelItemCount(), mostInView) * std::max(list_->sizeHintForRow(0), 0)) + 4);
    list_->setVisible(!hits_->empty());
}

void FindBar::showHit(bool goes) {
    if (current_ >= hits_->size()) {
        count_->setText(hits_->empty() ? tr("No match") : tr("%1 found").arg(hits_->size()));
        return;
    }
    count_->setText(tr("%1 of %2").arg(current_ + 1).arg(hits_->size()));
    list_->setCurrentItem(list_->topLevelItem(static_cast<int>(current_)));
    if (goes) {
        emit found((*hits_)[current_]);
    }
}

void FindBar::keyPressEvent(QKeyEvent* event) {
    if (event->key() == Qt::Key_Return || event->key() == Qt::Key_Enter) {
        step(!event->modifiers().testFlag(Qt::ShiftModifier));
    } else if (event->key() == Qt::Key_Down || event->key() == Qt::Key_Up) {
        step(event->key() == Qt::Key_Down);
    } else if (event->key() == Qt::Key_Escape) {
        emit dismissed();
    } else {
        QWidget::keyPressEvent(event);
    }
}

} // namespace fusescope
