#include "ui/window/canvas_menus.h"

#include "graph/fusion/plan/plan_regions.h"
#include "ui/panels/candidate_details.h"
#include "ui/window/actions.h"
#include "ui/window/navigator.h"
#include "ui/window/workspace.h"
#include <QMenu>
#include <fmt/format.h>

namespace fusescope {
namespace {

constexpr std::size_t mostEntries = 20;

QMenu* newMenu(Canvas& canvas) {
    auto* menu = new QMenu(&canvas);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    return menu;
}

QString entryText(const std::string& text) {
    return plain(text).replace('&', "&&");
}

void addCandidate(QMenu& menu, const Parts& parts, std::size_t candidate, const std::string& place) {
    const Draft& draft = *parts.document.draft();
    menu.addAction(entryText(fmt::format("{}{}  ·  {}",
                                         labelOf(*parts.document.opened()->graph, draft.fusions(), candidate),
                                         place, stateText(draft, candidate))),
                   &parts.navigator, [parts, candidate] { parts.navigator.goToCandidate(candidate); });
}

/// One entry for each family in the layer. If there is only one, it goes there.
void listInside(const Parts& parts, Canvas& canvas, BoxId layer, QPoint position) {
    const Draft& draft = *parts.document.draft();
    std::map<std::size_t, std::vector<std::size_t>> byFamily;
    for (const std::size_t candidate : canvas.picture()->scene.view.marks.inside.at(layer).ids) {
        if (candidate < draft.fusions().candidates.size()) {
            byFamily[draft.catalogue->familyPlaces[candidate]].push_back(candidate);
        }
    }
    for (std::vector<std::size_t>& members : byFamily | std::views::values) {
        std::ranges::sort(members, {},
                          [&](std::size_t index) { return draft.fusions().candidates[index].ops.front(); });
    }
    if (byFamily.size() == 1) {
        parts.navigator.goToCandidate(byFamily.begin()->second.front());
        return;
    }
    QMenu* menu = newMenu(canvas);
    for (const std::vector<std::size_t>& members :
         byFamily | std::views::values | std::views::take(mostEntries)) {
        addCandidate(*menu, parts, members.front(),
                     "  in " + placesText(*parts.document.opened()->graph, draft.fusions(), members));
    }
    menu->popup(position);
}

void addFusionEntries(QMenu& menu, const Parts& parts) {
    const Draft& draft = *parts.document.draft();
    const Graph& recording = *parts.document.opened()->graph;
    if (const auto candidate = parts.navigator.selectedCandidate();
        candidate && !draft.fusions().candidates[*candidate].refusal) {
        menu.addActions(actionsNamed(parts.window, {"tick", "repeats"}));
    } else if (const NodeId op = parts.navigator.selectedNode(); op && recording.isOp(op)) {
        const std::vector<std::size_t> holding = draft.catalogue->holding(op);
        for (const std::size_t index : holding | std::views::take(mostEntries)) {
            addCandidate(menu, parts, index, "");
        }
        if (holding.empty()) {
            menu.addAction(entryText("In no fusion. " + whyUnfused(recording, draft.fusions(), op)))
                ->setEnabled(false);
        }
    }
    menu.addSeparator();
}

} // namespace

void connectCanvasMenus(const Parts& parts) {
    const QList<QAction*> usual =
        actionsNamed(parts.window, {"toggle", "only", "", "upstream", "downstream", "", "group", "ungroup",
                                    "rename", "", "editor", "copyImage"});
    for (Canvas* canvas : {&parts.workspace.canvas(), &parts.workspace.twin()}) {
        canvas->setContextMenuPolicy(Qt::CustomContextMenu);
        QObject::connect(canvas, &QWidget::customContextMenuRequested, canvas,
                         [parts, canvas, usual](QPoint position) {
                             QMenu* menu = newMenu(*canvas);
                             addFusionEntries(*menu, parts);
                             menu->addActions(usual);
                             menu->popup(canvas->mapToGlobal(position));
                         });
        QObject::connect(
            canvas, &Canvas::countClicked, canvas,
            [parts, canvas](BoxId layer, QPoint position) { listInside(parts, *canvas, layer, position); });
        QObject::connect(canvas, &Canvas::ticked, canvas, [parts, canvas](BoxId region) {
            const View& view = canvas->picture()->scene.view;
            const Mark& mark = view.marks.all[view[region].mark];
            parts.document.edit(edits::tick(mark.ids, mark.region.state != RegionState::Fused));
        });
    }
}

} // namespace fusescope
