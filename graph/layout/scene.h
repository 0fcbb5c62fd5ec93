// A view with its geometry: what the window paints and every picture format writes.
#pragma once

#include "graph/layout/scope.h"

#include "graph/layout/text_layout.h"
#include "graph/view/view.h"
#include <set>
#include <stop_token>
#include <unordered_map>

namespace fusescope {

struct Scene {
    struct Frame {
        std::shared_ptr<const ScopeLayout> layout;
        std::vector<std::size_t> links; ///< By wire, the view's link that it is a part of.
    };

    /// Says what a wire carries.
    struct Tag {
        BoxId frame;
        TextRun run; ///< In the scene's coordinates.
        Rect bounds;
    };

    View view;

    std::vector<Rect> rects; ///< By box.
    std::unordered_map<BoxId, Frame> frames;
    std::map<std::size_t, Tag> tags;  ///< By link.
    std::vector<Category> categories; ///< Those in the picture, for the legend.
    std::set<EdgeKind> indirectEdges; ///< Likewise, the kinds other than data.
    std::set<std::pair<RegionState, bool>>
        regionLooks; ///< And the regions' states, with whether they are estimates.
    bool hasClosedLayers = false;
    bool hasCopies = false;
    std::size_t fallbacks = 0; ///< How many frames the engine failed on.

    [[nodiscard]] const Rect& rect(BoxId box) const { return rects[box.index()]; }
    [[nodiscard]] const Rect& bounds() const { return rects.front(); }

    /// Where a frame's title is. For a region, that is its chip and the line under it.
    [[nodiscard]] Rect titleOf(BoxId frame) const {
        return frames.at(frame).layout->title.moved(rect(frame).corner());
    }
};

/// Solutions by the bytes of their problems. Keep one between layouts of the same recording.
using LayoutCache = std::unordered_map<std::string, std::shared_ptr<const ScopeLayout>>;

/// Lays out each open frame by itself, innermost first. Throws Stopped if asked to stop.
Scene layOut(View view, Engine& engine, LayoutCache& cache, const std::stop_token& stop = {});

} // namespace fusescope
