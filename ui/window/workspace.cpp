#include "ui/window/workspace.h"

#include "graph/core/node_text.h"
#include "ui/panels/sheet.h"
#include "ui/window/find_bar.h"

#include <QBoxLayout>
#include <QLabel>
#include <QScopedValueRollback>
#include <QSplitter>

namespace fusescope {
namespace {

QWidget* underHeading(QLabel* heading, Canvas* canvas) {
    heading->setTextFormat(Qt::PlainText);
    heading->setAlignment(Qt::AlignCenter);
    heading->setContentsMargins(4, 3, 4, 3);
    heading->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    QFont bold = heading->font();
    bold.setWeight(QFont::DemiBold);
    heading->setFont(bold);
    heading->hide();
    auto* side = new QWidget;
    auto* layout = new QVBoxLayout(side);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addWidget(heading);
    layout->addWidget(canvas, 1);
    return side;
}

} // namespace

Workspace::Workspace(Document& document, QWidget* parent)
    : QWidget(parent), document_(document), canvas_(new Canvas), twin_(new Canvas), heading_(new QLabel),
      twinHeading_(new QLabel), crumbs_(new QLabel), findBar_(new FindBar(document)) {
    canvas_->setObjectName("canvas");
    twin_->setObjectName("twin");
    twin_->setAccessibleName(tr("The graph before"));
    crumbs_->setObjectName("crumbs");
    crumbs_->setAccessibleName(tr("The layers around the selection"));
    crumbs_->setTextFormat(Qt::RichText);
    crumbs_->setTextInteractionFlags(Qt::LinksAccessibleByMouse | Qt::LinksAccessibleByKeyboard);
    crumbs_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    crumbs_->setContentsMargins(10, 4, 6, 4);
    connect(crumbs_, &QLabel::linkActivated, this,
            [this](const QString& address) { emit crumbClicked(NodeId(address.toUInt())); });
    connect(findBar_, &FindBar::dismissed, canvas_, qOverload<>(&QWidget::setFocus));

    for (Canvas* side : {canvas_, twin_}) {
        connect(side, &Canvas::moved, this, [this, side] { lead(*side); });
        connect(side, &Canvas::resized, this, [this] { lead(*canvas_); });
    }

    auto* splitter = new QSplitter;
    splitter->setChildrenCollapsible(false);
    splitter->addWidget(twinSide_ = underHeading(twinHeading_, twin_));
    splitter->addWidget(underHeading(heading_, canvas_));
    splitter->setSizes({10000, 10000});
    twinSide_->hide();
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addWidget(crumbs_);
    layout->addWidget(findBar_);
    layout->addWidget(splitter, 1);
}

void Workspace::lead(const Canvas& leader) {
    if (isFollowing_ || !twin_->picture() || !canvas_->picture()) {
        return;
    }
    const QScopedValueRollback following(isFollowing_, true);
    if (leader.isFitted()) {
        const double scale = std::min(canvas_->fittingScale(), twin_->fittingScale());
        canvas_->fitAt(scale);
        twin_->fitAt(scale);
        return;
    }
    const bool isMain = &leader == canvas_;
    (isMain ? twin_ : canvas_)->follow(leader, [&](NodeId node) {
        return !shownComparison_ ? node
                                 : (isMain ? shownComparison_->diff->after : shownComparison_->diff->before)
                                       .counterparts[node.index()];
    });
}

void Workspace::showPictures(bool isNewRecording, bool again) {
    isFollowing_ = true;
    const std::shared_ptr<const Picture>& twin = document_.twin();
    const std::shared_ptr<const Comparison>& comparison = document_.comparison();
    heading_->setText(comparison ? plain("After: " + document_.opened()->source.title) : tr("Fused"));
    twinHeading_->setText(comparison ? plain("Before: " + comparison->before->source.title) : tr("Original"));
    for (QWidget* widget : std::initializer_list<QWidget*>{heading_, twinHeading_, twinSide_}) {
        widget->setVisible(twin != nullptr);
    }
    if (std::exchange(shownComparison_, comparison) != comparison || isNewRecording || !twin ||
        !twin_->picture()) {
        twin_->reset(twin);
    } else {
        twin_->replace(twin);
    }
    if (isNewRecording) {
        canvas_->reset(document_.picture(), again);
    } else {
        canvas_->replace(document_.picture());
    }
    isFollowing_ = false;
    lead(*canvas_);
}

void Workspace::showPath(NodeId node) {
    constexpr qsizetype mostCrumbs = 8;
    const Graph& graph = *document_.opened()->graph;
    QStringList crumbs;
    if (node && !graph.isLayer(node)) {
        crumbs << (graph.name(node).empty()
                       ? tr("a tensor")
                       : escaped(graph.isOp(node) ? shortName(graph.name(node)) : graph.name(node)));
        node = graph.parent(node);
    }
    for (; node && crumbs.size() < mostCrumbs; node = graph.parent(node)) {
        const NodeId parent = graph.parent(node);
        const std::string name = relativePath(graph.name(node), parent ? graph.name(parent) : "");
        crumbs.prepend("<a style='text-decoration:none' href='" + QString::number(node.index()) + "'>" +
                       escaped(name.empty() ? graph.module(node).type : name) + "</a>");
    }
    crumbs_->setText(crumbs.isEmpty() ? escaped(document_.opened()->source.title)
                                      : (node ? "… › " : "") + crumbs.join(" › "));
}

} // namespace fusescope
