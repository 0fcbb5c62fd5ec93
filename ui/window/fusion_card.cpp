#include "ui/window/fusion_card.h"

#include "graph/fusion/plan/plan_regions.h"
#include "ui/canvas/painter_surface.h"
#include "ui/panels/candidate_details.h"
#include <QBoxLayout>
#include <QLabel>
#include <QMouseEvent>
#include <QPushButton>
#include <QToolButton>

namespace fusescope {

FusionCard::FusionCard(Document& document, Canvas& canvas)
    : QFrame(&canvas), document_(document), canvas_(canvas), title_(new QLabel), text_(new QLabel),
      one_(new QPushButton), all_(new QPushButton) {
    setObjectName("card");
    setAccessibleName(tr("The selected fusion"));
    setMouseTracking(true);
    setCursor(Qt::ArrowCursor);
    setFixedWidth(268);
    QFont bold = font();
    bold.setWeight(QFont::DemiBold);
    title_->setFont(bold);
    title_->setTextFormat(Qt::PlainText);
    title_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    text_->setObjectName("cardText");
    text_->setTextFormat(Qt::RichText);
    text_->setWordWrap(true);
    auto* head = new QHBoxLayout;
    head->setSpacing(0);
    head->addWidget(title_, 1);
    const auto addButton = [&](const QString& sign, const QString& tip, const std::function<void()>& act) {
        auto* button = new QToolButton;
        button->setText(sign);
        button->setToolTip(tip);
        button->setAccessibleName(tip);
        button->setAutoRaise(true);
        button->setFocusPolicy(Qt::NoFocus);
        connect(button, &QToolButton::clicked, this, act);
        head->addWidget(button);
    };
    addButton("↑", tr("Previous fusion (P)"), [this] { emit stepWanted(false); });
    addButton("↓", tr("Next fusion (N)"), [this] { emit stepWanted(true); });
    addButton("×", tr("Close (Escape)"), [this] { canvas_.select({}); });
    auto* buttons = new QHBoxLayout;
    one_->setObjectName("fuseOne");
    all_->setObjectName("fuseFamily");
    for (QPushButton* button : {one_, all_}) {
        button->setFocusPolicy(Qt::NoFocus);
        buttons->addWidget(button);
        connect(button, &QPushButton::clicked, this, [this, button] { tick(button == all_); });
    }
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(11, 6, 9, 10);
    layout->setSpacing(4);
    layout->addLayout(head);
    layout->addWidget(text_);
    layout->addLayout(buttons);
    connect(text_, &QLabel::linkActivated, this, [this](const QString& address) {
        emit followed(static_cast<Target>(address.front().toLatin1()), address.sliced(1).toULongLong());
    });
    connect(&canvas, &Canvas::moved, this, &FusionCard::place);
    connect(&canvas, &Canvas::resized, this, &FusionCard::place);
    hide();
}

void FusionCard::showCandidate(std::optional<std::size_t> candidate) {
    if (std::exchange(candidate_, candidate) != candidate) {
        offset_.reset();
    }
    if (!candidate) {
        hide();
        return;
    }
    const Draft& draft = *document_.draft();
    const Graph& recording = *document_.opened()->graph;
    const std::size_t count = draft.catalogue->familyOf(*candidate).members.size();
    const bool isLegal = !draft.fusions().candidates[*candidate].refusal;
    title_->setText(plain(labelOf(recording, draft.fusions(), *candidate)));
    text_->setText("<style>" + styleSheetFor(palette()) + "p { margin: 0 0 3px 0 }</style>" +
                   describeBriefly(recording, draft, *candidate, document_.measured().get()));
    one_->setText((draft.isTicked(*candidate) ? tr("Unfuse %1") : tr("Fuse %1"))
                      .arg(count > 1 ? tr("this one") : tr("it")));
    all_->setText((draft.isFamilyTicked(*candidate) ? tr("Unfuse all %1") : tr("Fuse all %1")).arg(count));
    one_->setVisible(isLegal);
    all_->setVisible(isLegal && count > 1);
    layout()->invalidate();
    resize(width(), heightForWidth(width()));
    place();
    show();
    raise();
}

void FusionCard::tick(bool all) {
    const Draft& draft = *document_.draft();
    const std::size_t candidate = candidate_.value();
    const QRect marked = canvas_.markedArea().toRect();
    offset_ = pos() - QPoint(marked.center().x(), marked.top());
    const std::vector<std::size_t>& members = draft.catalogue->familyOf(candidate).members;
    document_.edit(all ? edits::tick(members, !draft.isFamilyTicked(candidate))
                       : edits::tick({candidate}, !draft.isTicked(candidate)));
}

/// Where it was, so that its buttons stay under the pointer. Otherwise, wherever it covers least of the
/// fusion.
void FusionCard::place() {
    if (!candidate_ || !canvas_.picture()) {
        return;
    }
    constexpr int gap = 10;
    const QRect marked = canvas_.markedArea().toRect();
    const QRect room = canvas_.rect().adjusted(6, 6, -6, -6 - static_cast<int>(canvas_.legendHeight()));
    const auto within = [&](int x, int y) {
        return QRect(std::max(std::min(x, room.right() - width()), room.left()),
                     std::max(std::min(y, room.bottom() - height()), room.top()), width(), height());
    };
    const QPoint top(marked.center().x(), marked.top());
    const QPoint first = offset_ ? top + *offset_ : QPoint(marked.right() + gap, marked.top());
    const std::array places{within(first.x(), first.y()), within(marked.right() + gap, marked.top()),
                            within(marked.left() - gap - width(), marked.top()),
                            within(room.right(), marked.bottom() + gap),
                            within(room.right(), marked.top() - gap - height())};
    move(std::ranges::min(places, {}, [&](const QRect& place) {
             return (place & marked).width() * (place & marked).height();
         }).topLeft());
}

void FusionCard::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(toQt(canvas_.theme().selection), 1.2));
    painter.setBrush(palette().base());
    painter.drawRoundedRect(QRectF(rect()).adjusted(1, 1, -1, -1), 8, 8);
}

/// The wheel reaches the canvas, and clicks do not.
bool FusionCard::event(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) {
        showCandidate(candidate_);
    }
    const bool isHandled = QFrame::event(event);
    if (dynamic_cast<QMouseEvent*>(event) != nullptr || event->type() == QEvent::ToolTip ||
        event->type() == QEvent::ContextMenu) {
        event->accept();
        return true;
    }
    return isHandled;
}

} // namespace fusescope
