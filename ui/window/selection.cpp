#include "ui/window/selection.h"

#include "ui/canvas/canvas.h"
#include "ui/panels/details.h"

namespace fusescope {

std::vector<NodeId> recordedSelection(const Canvas& canvas) {
    const Picture& picture = *canvas.picture();
    std::vector<NodeId> nodes;
    for (std::vector<BoxId> pending = canvas.selected(); !pending.empty();) {
        const Box& box = picture.scene.view[pending.back()];
        pending.pop_back();
        if (box.isFrame() && !box.node) {
            pending.insert(pending.end(), box.children.begin(), box.children.end());
        } else if (box.card) {
            for (const NodeId member : box.card->members) {
                if (picture.recorded(member) && !picture.graph().isTensor(member)) {
                    nodes.push_back(picture.recorded(member));
                }
            }
        } else if (picture.graph().isOp(box.node)) {
            std::ranges::copy(picture.shown->stage.recordedOps({&box.node, 1}), std::back_inserter(nodes));
        } else if (picture.graph().isLayer(box.node)) {
            nodes.push_back(picture.recorded(box.node));
        }
    }
    return nodes;
}

std::optional<QString> describeSeveralSelected(const Canvas& canvas) {
    const Picture& picture = *canvas.picture();
    const View& view = picture.scene.view;
    if (canvas.selected().size() < 2 && !(canvas.selection() && view[canvas.selection()].card)) {
        return std::nullopt;
    }
    std::set<NodeId> nodes;
    bool hasCopies = false;
    for (std::vector<BoxId> pending = canvas.selected(); !pending.empty();) {
        const BoxId box = pending.back();
        pending.pop_back();
        hasCopies = hasCopies || view.copiesOf(box) > 1;
        if (view[box].node) {
            nodes.insert(view[box].node);
        } else if (view[box].card) {
            nodes.insert(view[box].card->members.begin(), view[box].card->members.end());
        } else {
            pending.insert(pending.end(), view[box].children.begin(), view[box].children.end());
        }
    }
    return describeSeveral(*picture.shown, {nodes.begin(), nodes.end()}, hasCopies);
}

} // namespace fusescope
