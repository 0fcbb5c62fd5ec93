// Keeps the canvas, the inspector and the layer tree showing the same thing.
#pragma once

#include "ui/canvas/canvas.h"
#include "ui/document/document.h"
#include "ui/panels/inspector.h"
#include "ui/panels/layer_model.h"

class QTreeView;

namespace fusescope {

class Navigator : public QObject {
    Q_OBJECT
public:
    Navigator(Document& document, Canvas& canvas, Inspector& inspector, QTreeView& layers, QObject* parent);

    /// Opens the layers around a candidate, moves to it, and explains it.
    void goToCandidate(std::size_t candidate);

private:
    /// Where the user asked to go, in nodes of the recording, until the layers around it are open.
    struct Goal {
        std::vector<NodeId> nodes;
        NodeId obstacle;
        bool isCandidate = false;
    };

    void onRecording();
    void onPicture();
    void onSelection();
    void toggle(BoxId box, bool deep);
    void pursue();

    Document& document_;
    Canvas& canvas_;
    Inspector& inspector_;
    QTreeView& layers_;
    LayerModel layerModel_;
    bool isNewRecording_ = false;
    bool isSyncing_ = false;
    std::optional<Goal> goal_;
    std::optional<std::size_t> candidate_; ///< The one that the inspector shows.
};

} // namespace fusescope
