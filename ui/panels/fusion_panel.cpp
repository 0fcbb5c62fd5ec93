#include "ui/panels/fusion_panel.h"

#include "graph/core/text.h"
#include "graph/export/fusion_report.h"
#include "ui/document/query.h"
#include "ui/panels/fusion_list.h"
#include "ui/panels/sheet.h"
#include <QBoxLayout>
#include <QLabel>
#include <QLineEdit>
#include <QPushButton>
#include <QToolButton>
#include <fmt/format.h>

namespace fusescope {
namespace {

/// A headline, the lines under it, and what only a tooltip has room for.
struct PlanText {
    std::string answer;
    std::vector<std::string> lines;
    std::vector<std::string> more;
};

PlanText estimateOf(const Draft& draft, bool hasKernels) {
    const std::string before = grouped(draft.fusions().opsBefore);
    if (draft.fusions().candidates.empty()) {
        return {"No fusion was found", {"To group ops yourself, select them and press Ctrl+G."}};
    }
    if (draft.choices.plan.empty()) {
        return {"Nothing is fused yet", {"Tick some fusions, and then press Time."}};
    }
    return {"Not timed yet",
            {fmt::format("{} → {}{}, and an estimated {} less memory traffic.", before,
                         plural(draft.opsAfter, "op"),
                         draft.opsAfter == draft.opsAfterRunnable || hasKernels
                             ? ""
                             : fmt::format(" ({} without estimates)", grouped(draft.opsAfterRunnable)),
                         bytesText(draft.trafficSaved))}};
}

PlanText planTextOf(const Draft& draft, const Measured* measured) {
    PlanText text =
        estimateOf(draft, measured != nullptr && measured->proof.fusionsRun == draft.choices.plan.size() &&
                              measured->proof.plan == draft.choices.plan);
    if (measured == nullptr) {
        return text;
    }
    const Proof& proof = measured->proof;
    const Check& whole = proof.whole;
    if (proof.plan != draft.choices.plan) {
        if (whole.timing) {
            text.lines.push_back("With other ticks: " + answerText(*whole.timing) + ".");
        }
        return text;
    }
    if (!whole.passed || proof.fusionsRun == 0) {
        text.answer = whole.passed ? "No fusion ran" : "The plan failed";
        text.lines.push_back(verdictText(proof));
        return text;
    }
    text.answer = whole.timing ? answerText(*whole.timing) : "Verified, and not timed";
    text.lines.push_back(fmt::format("Verified: error {:.1e}. {} on {}.", whole.error,
                                     whole.timing ? "Timed" : "Run",
                                     whole.timing ? measured->timedOn : measured->verifiedOn));
    text.more = {verdictText(proof), "Verified on " + measured->verifiedOn + "."};
    if (whole.timing) {
        text.more.push_back("Speed-up: " + timingText(*whole.timing) + ".");
    }
    std::ranges::transform(proof.lowering, std::back_inserter(text.more), &PassReport::effect);
    if (proof.saving && !proof.saving->refusal.empty()) {
        text.lines.emplace_back("Saving would be refused: hover here for the reason.");
        text.more.push_back(proof.saving->refusal);
    }
    return text;
}

} // namespace

FusionPanel::FusionPanel(Document& document, QWidget* parent)
    : QWidget(parent), document_(document), answer_(new QLabel), totals_(new QLabel),
      search_(new QPushButton(tr("Find fusions"))), filter_(new QLineEdit), list_(new FusionList) {
    answer_->setObjectName("answer");
    QFont large = font();
    large.setPointSizeF(large.pointSizeF() * 1.2);
    large.setWeight(QFont::DemiBold);
    answer_->setFont(large);
    totals_->setObjectName("totals");
    totals_->setForegroundRole(QPalette::PlaceholderText);
    filter_->setObjectName("filter");
    filter_->setAccessibleName(tr("Filter the candidates"));
    filter_->setPlaceholderText(tr("Filter by rule, layer or reason"));
    filter_->setClearButtonEnabled(true);
    auto* head = new QVBoxLayout;
    head->setContentsMargins(8, 2, 8, 5);
    head->setSpacing(3);
    for (QLabel* label : {answer_, totals_}) {
        label->setTextFormat(Qt::PlainText);
        label->setWordWrap(true);
        label->setTextInteractionFlags(Qt::TextSelectableByMouse);
        head->addWidget(label);
    }
    search_->setObjectName("search");
    search_->hide();
    connect(search_, &QPushButton::clicked, this, [this] { document_.awaitsSearch(); });
    head->addWidget(search_);
    head->addWidget(filter_);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addLayout(head);
    layout->addWidget(list_, 1);

    connect(list_, &FusionList::candidateChosen, this, [this](std::size_t candidate) {
        if (listed_.fusions == document_.draft()->choices.fusions) {
            emit candidateChosen(candidate);
        }
    });
    connect(list_, &FusionList::tickWanted, this,
            [this](const std::vector<std::size_t>& candidates, bool ticked) {
                if (listed_.fusions == document_.draft()->choices.fusions) {
                    document_.edit(edits::tick(candidates, ticked));
                }
            });
    connect(&document, &Document::recordingChanged, list_, [this](bool again) {
        if (!again) {
            const QSignalBlocker quiet(filter_); // draftChanged follows.
            filter_->clear();
            list_->clear();
        }
    });
    connect(filter_, &QLineEdit::textChanged, this, &FusionPanel::list);
    connect(&document, &Document::draftChanged, this, &FusionPanel::list);
}

void FusionPanel::offer(const QList<QAction*>& buttons, const QList<QAction*>& context) {
    auto* row = new QHBoxLayout;
    row->setContentsMargins(6, 5, 6, 5);
    row->setSpacing(3);
    for (QAction* action : buttons) {
        auto* button = new QToolButton;
        button->setDefaultAction(action);
        button->setObjectName(action->objectName());
        button->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Fixed);
        row->addWidget(button);
    }
    qobject_cast<QBoxLayout*>(layout())->addLayout(row);
    list_->setContextMenuPolicy(Qt::ActionsContextMenu);
    list_->addActions(context);
}

void FusionPanel::showCandidate(std::optional<std::size_t> candidate) {
    list_->showCandidate(current_ = candidate);
}

void FusionPanel::list() {
    if (!document_.draft()) {
        return;
    }
    const bool isIdle = !document_.isSearched() && !document_.isSearching();
    search_->setVisible(isIdle);
    if (!document_.isSearched()) {
        listing_.stop();
        answer_->setText(isIdle ? tr("Not searched for fusions") : tr("Finding fusions…"));
        totals_->setText(
            isIdle && document_.opened()->graph->ops().size() > Document::usualSearchLimit
                ? tr("In a recording this large, the search can take a minute, and double the memory in use.")
                : QString());
        return;
    }
    Listing wanted{document_.draft()->choices.fusions, document_.measured(), filter_->text().trimmed()};
    if (wanted.fusions == listed_.fusions && wanted.measured == listed_.measured &&
        wanted.query == listed_.query) {
        wanted.rows = listed_.rows;
    }
    listing_.start([this, graph = document_.opened()->graph, draft = document_.draft(),
                    wanted](const Job::Channel&) mutable {
        if (!wanted.rows) {
            wanted.rows = std::make_shared<const std::vector<FusionRow>>(
                fusionRows(*graph, *draft, wanted.measured ? &wanted.measured->proof : nullptr,
                           wanted.query.isEmpty() ? TextFilter() : filterOf(wanted.query, false)));
        }
        PlanText text = planTextOf(*draft, wanted.measured.get());
        if (!draft->fusions().unsettled.empty()) {
            text.lines.push_back(unsettledText(draft->fusions()));
        }
        return [this, wanted, text, ticks = ticksIn(*wanted.rows, *draft)] {
            listed_ = wanted;
            list_->showRows(wanted.rows, ticks);
            list_->showCandidate(current_);
            answer_->setText(plain(text.answer));
            totals_->setText(plain(join(text.lines, "\n")));
            totals_->setToolTip(text.more.empty() ? QString()
                                                  : "<p>" + escaped(join(text.more, "\n")) + "</p>");
        };
    });
}

} // namespace fusescope
