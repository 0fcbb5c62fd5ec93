// Keeps the canvases and the panels showing the same thing, and remembers the way back.
#pragma once

#include "ui/document/document.h"
#include "ui/panels/sheet.h"
#include "ui/window/tracer.h"

namespace fusescope {

class CandidateView;
class Canvas;
class ChangeList;
class FusionPanel;
class Inspector;
class LayerPanel;
class MemoryPlot;
class Workspace;

struct Panels {
    LayerPanel* layers;
    Inspector* inspector;
    FusionPanel* fusions;
    MemoryPlot* memory;
    ChangeList* changes;
};

class Navigator : public QObject {
    Q_OBJECT
public:
    Navigator(Document& document, Workspace& workspace, const Panels& panels, QObject* parent);

    /// Opens the layers around a node of the recording, moves to it, and selects it.
    void goTo(NodeId node);
    /// Likewise for a candidate, which it explains.
    void goToCandidate(std::size_t candidate);
    /// To the next distinct fusion in the pass, or the one before.
    void stepToFusion(bool forward);
    void goBack() { revisit(history_, future_); }
    void goForward() { revisit(future_, history_); }
    [[nodiscard]] bool canGo(bool forward) const { return !(forward ? future_ : history_).empty(); }
    /// Fades all but what the selection depends on, or what depends on it.
    void trace(bool upstream) { tracer_.setDirection(upstream); }
    void toggleSelected(bool deep);
    void editSource();

    /// The node of the recording that the inspector shows, or no id.
    [[nodiscard]] NodeId selectedNode() const { return place_.node; }
    [[nodiscard]] std::optional<std::size_t> selectedCandidate() const { return place_.candidate; }
    /// The recording's ops and layers that the selected boxes are. A fold stands for its first copy.
    [[nodiscard]] std::vector<NodeId> selectedNodes() const;

signals:
    void placeChanged();

private:
    /// What the user is looking at.
    struct Place {
        NodeId node;
        std::optional<std::size_t> candidate;
        NodeId before;                     ///< An op or layer that only the other side of a diff has.
        std::optional<std::size_t> launch; ///< Of one of torch.compile's kernels.

        bool operator==(const Place&) const = default;
    };

    void go(const Place& place);
    void arrive(const Place& place);
    void revisit(std::vector<Place>& from, std::vector<Place>& to);
    void pursue();
    /// The recording's nodes that are at the place.
    [[nodiscard]] std::vector<NodeId> nodesAtPlace() const;
    /// Selects the place on both canvases, without moving either.
    void markPlace();
    void onLink(NodeId shown);
    [[nodiscard]] QString detailsOf(NodeId shown) const;

    void onPicture();
    void onOptions();
    void onDraft();
    void onSelection(const Canvas& canvas);
    void follow(Target target, std::size_t number);
    void describe();
    void toggle(const Canvas& canvas, BoxId box, bool deep);
    [[nodiscard]] NodeId onTwin(const Place& place) const;
    /// For a place that only the other recording has, its node in the picture of that.
    [[nodiscard]] NodeId shownOfOther() const;

    Document& document_;
    Workspace& workspace_;
    Panels panels_;
    CandidateView* candidates_;
    Tracer tracer_;
    Place place_;
    NodeId shownOnly_; ///< A node that only the fused graph has, if the inspector shows one.
    std::vector<Place> history_;
    std::vector<Place> future_;
    std::shared_ptr<const Fusions> fusions_; ///< Those that the candidates of places are among.
    std::shared_ptr<const Comparison> comparison_;
    bool isTravelling_ = false; ///< The layers around the place are still opening.
    bool isSyncing_ = false;
    std::optional<bool> arrived_; ///< Set until a new recording is drawn: whether it is the same again.
};

} // namespace fusescope
