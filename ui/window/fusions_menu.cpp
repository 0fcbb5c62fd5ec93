#include "ui/window/fusions_menu.h"

#include "graph/core/text.h"
#include "ui/window/actions.h"
#include "ui/window/advice_dialog.h"
#include "ui/window/dialogs.h"
#include "ui/window/navigator.h"
#include "ui/window/save_model_dialog.h"

#include <QInputDialog>
#include <QMenu>

namespace fusescope {
namespace {

/// A recording from a file names a model, which is not run without a yes.
void prove(const Parts& parts, const ProofOptions& options) {
    const std::shared_ptr<const Opened> opened = parts.document.opened();
    try {
        const auto run = [parts, options, opened, model = modelBehind(*opened)] {
            if (parts.document.opened() == opened) {
                parts.document.prove(model, options);
            }
        };
        if (parts.document.hasRunModel()) {
            run();
        } else {
            askToRun(&parts.window, modelBehind(*opened).source, run);
        }
    } catch (const Error& error) {
        emit parts.document.failed(error);
    }
}

void saveModel(const Parts& parts) {
    const std::shared_ptr<const Opened> opened = parts.document.opened();
    const auto askWhere = [parts, opened](const ProofOptions& chosen) {
        askWhereToSave(&parts.window, QObject::tr("Save the fused model"),
                       QObject::tr("Exported program (*.pt2)"), opened->source.title,
                       [parts, chosen](const std::string& path) {
                           ProofOptions options = chosen;
                           options.save = path;
                           prove(parts, options);
                       });
    };
    try {
        const Request model = modelBehind(*opened);
        std::vector<std::string> warnings = substitutesIn(*opened, model);
        warnings.push_back(randomWeightsWarning(model));
        askHowToSave(&parts.window, *opened->graph, std::string(trimmed(join(warnings, " "))), askWhere);
    } catch (const Error& error) {
        emit parts.document.failed(error);
    }
}

void groupSelection(const Parts& parts) {
    std::vector<NodeId> nodes = parts.navigator.selectedNodes();
    if (nodes.empty()) {
        emit parts.document.failed(
            {"Nothing is selected to group.", "Ctrl+click ops or layers, or Shift+drag around them."});
    } else {
        parts.document.edit(edits::group(std::move(nodes)));
    }
}

/// The group that is selected, or that the selected box is.
std::optional<std::size_t> chosenGroup(const Parts& parts) {
    const std::vector<Candidate>& all = parts.document.draft()->fusions().candidates;
    const NodeId node = parts.navigator.selectedNode();
    std::optional<std::size_t> found;
    for (std::size_t index = parts.document.draft()->fusions().firstGroup(); index < all.size(); ++index) {
        const bool holds = parts.document.draft()->choices.plan.contains(all[index].key) &&
                           std::ranges::binary_search(all[index].ops, RecordedId(node));
        if (node ? holds && (!found || all[index].ops.size() >= all[*found].ops.size())
                 : parts.navigator.selectedCandidate() == index) {
            found = index;
        }
    }
    if (!found) {
        emit parts.document.informed(QObject::tr("Select a group first."));
    }
    return found;
}

void renameGroup(const Parts& parts, std::size_t group) {
    auto* dialog = new QInputDialog(&parts.window);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle(QObject::tr("Rename the group"));
    dialog->setLabelText(QObject::tr("Name"));
    dialog->setTextValue(plain(parts.document.draft()->fusions().candidates[group].name));
    QObject::connect(dialog, &QInputDialog::textValueSelected, &parts.document,
                     [parts, group](const QString& name) {
                         parts.document.edit(edits::renameGroup(group, name.trimmed().toStdString()));
                     });
    dialog->open();
}

void addRuleSwitches(QMenu& menu, Document& document) {
    for (const Rule& rule : allRules()) {
        QAction* action = menu.addAction(plain(rule.name), &menu, [&menu, &document] {
            std::vector<std::string> left;
            for (const QAction* each : menu.actions()) {
                if (!each->isChecked()) {
                    left.push_back("-" + each->text().toStdString());
                }
            }
            document.edit(edits::useRules(std::move(left)));
        });
        action->setCheckable(true);
        action->setChecked(true);

        QObject::connect(&document, &Document::draftChanged, action, [&document, action, name = rule.name] {
            action->setChecked(std::ranges::count(document.draft()->fusions().rules, name) > 0);
        });
    }
}

/// For the selected candidate alone, or for it and its repeats.
void addTick(const Actions& fusions, const Parts& parts, bool withRepeats) {
    const auto chosen = [parts, withRepeats] {
        const Draft& draft = *parts.document.draft();
        const std::size_t candidate = parts.navigator.selectedCandidate().value();
        const std::vector<std::size_t>& members = draft.catalogue->familyOf(candidate).members;
        return withRepeats ? std::pair(members, !draft.isFamilyTicked(candidate))
                           : std::pair(std::vector{candidate}, !draft.isTicked(candidate));
    };
    QAction* action =
        fusions.add(withRepeats ? "repeats" : "tick",
                    withRepeats ? QObject::tr("Fuse every repeat") : QObject::tr("Fuse this one"),
                    withRepeats ? Qt::CTRL | Qt::Key_Space : QKeySequence(), [parts, chosen] {
                        const auto [candidates, ticks] = chosen();
                        parts.document.edit(edits::tick(candidates, ticks));
                    });
    action->setEnabled(false);
    QObject::connect(
        &parts.navigator, &Navigator::placeChanged, action, [parts, action, chosen, withRepeats] {
            const auto candidate = parts.navigator.selectedCandidate();
            action->setEnabled(candidate &&
                               !parts.document.draft()->fusions().candidates[*candidate].refusal);
            action->setText(
                (!action->isEnabled() || chosen().second ? QObject::tr("Fuse %1") : QObject::tr("Unfuse %1"))
                    .arg(withRepeats ? QObject::tr("every repeat") : QObject::tr("this one")));
        });
}

void addPlanFiles(const Actions& fusions, const Parts& parts) {
    fusions.addWhenOpen("applyPlan", QObject::tr("Apply a &plan file…"), {}, [parts] {
        askForFile(&parts.window, QObject::tr("Apply a plan"), QObject::tr("Plan (*.json);;All files (*)"),
                   [parts](const std::string& path) {
                       parts.document.edit(
                           edits::applyPlanFile(path, [&document = parts.document](const std::string& text) {
                               emit document.informed(plain(text));
                           }));
                   });
    });
    fusions.addWhenOpen("savePlan", QObject::tr("Save the plan as…"), {}, [parts] {
        askWhereToSave(&parts.window, QObject::tr("Save the plan"), QObject::tr("Plan (*.plan.json)"),
                       parts.document.opened()->source.title, [parts](const std::string& path) {
                           parts.document.writeInBackground(
                               QObject::tr("Saving"), [path, graph = parts.document.opened()->graph,
                                                       draft = parts.document.draft()] {
                                   writeFileWith(path, [&](Output& out) {
                                       PlanFile::of(*graph, draft->fusions(), draft->choices.plan).write(out);
                                   });
                                   return "Saved " + path;
                               });
                       });
    });
}

} // namespace

void fillFusionsMenu(QMenu& menu, const Parts& parts) {
    Document& document = parts.document;
    const Actions fusions{menu, document};
    fusions.addWhenOpen("fuseAll", QObject::tr("Fuse &all"), Qt::CTRL | Qt::SHIFT | Qt::Key_A,
                        [&document] { document.edit(edits::tickAll(true)); });
    fusions
        .addWhenOpen("fuseNone", QObject::tr("Fuse &none"), Qt::CTRL | Qt::SHIFT | Qt::Key_N,
                     [&document] { document.edit(edits::tickAll(false)); })
        ->setIconText(QObject::tr("None"));
    addTick(fusions, parts, false);
    addTick(fusions, parts, true);
    fusions.addWhenOpen("nextFusion", QObject::tr("Ne&xt fusion"), Qt::Key_N,
                        [parts] { parts.navigator.stepToFusion(true); });
    fusions.addWhenOpen("previousFusion", QObject::tr("Pr&evious fusion"), Qt::Key_P,
                        [parts] { parts.navigator.stepToFusion(false); });
    addRuleSwitches(*menu.addMenu(QObject::tr("Ru&les")), document);
    menu.addSeparator();
    fusions.addWhenOpen("group", QObject::tr("&Group the selection"), Qt::CTRL | Qt::Key_G,
                        [parts] { groupSelection(parts); });
    fusions.addWhenOpen("ungroup", QObject::tr("&Ungroup"), Qt::CTRL | Qt::SHIFT | Qt::Key_G, [parts] {
        if (const auto group = chosenGroup(parts)) {
            parts.document.edit(edits::ungroup(*group));
        }
    });
    fusions.addWhenOpen("rename", QObject::tr("&Rename the group…"), Qt::Key_F2, [parts] {
        if (const auto group = chosenGroup(parts)) {
            renameGroup(parts, *group);
        }
    });
    menu.addSeparator();
    fusions.addWhenOpen("whatToWrite", QObject::tr("&What to write…"), Qt::Key_W,
                        [parts] { showAdvice(&parts.window, parts.document); });
    menu.addSeparator();
    QAction* kernels = fusions.add("kernels", QObject::tr("Generate &kernels"), {}, [] {});
    kernels->setCheckable(true);
    kernels->setToolTip(
        QObject::tr("Have Inductor compile the estimates, so that they are verified and timed too"));
    const auto proving = [parts, kernels](ProofOptions options) {
        return [parts, kernels, options = std::move(options)] {
            ProofOptions chosen = options;
            chosen.kernels = kernels->isChecked();
            prove(parts, chosen);
        };
    };
    fusions.addWhenOpen("verify", QObject::tr("&Verify"), Qt::Key_F6, proving({}))
        ->setToolTip(QObject::tr("Run the model, and compare each fusion and the ticked plan with it (F6)"));
    fusions.addWhenOpen("time", QObject::tr("&Time"), Qt::Key_F7, proving({.times = true}))
        ->setToolTip(QObject::tr("Verify, and measure before and after (F7)"));
    fusions.addWhenOpen("onlyFaster", QObject::tr("Time, and keep only what &helps"), Qt::SHIFT | Qt::Key_F7,
                        proving({.onlyFaster = true}));
    fusions
        .addWhenOpen("saveModel", QObject::tr("&Save the fused model…"), Qt::Key_F8,
                     [parts] { saveModel(parts); })
        ->setIconText(QObject::tr("Save model…"));
    menu.addSeparator();
    addPlanFiles(fusions, parts);
}

} // namespace fusescope
