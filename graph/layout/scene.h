// A view with its geometry: what the window paints and every picture format writes.
#pragma once

#include "graph/layout/scope.h"
#include "graph/view/marks.h"

#include <set>
#include <stop_token>
#include <unordered_map>

namespace fusescope {

struct Scene {
    struct Frame {
        std::shared_ptr<const ScopeLayout> layout;
        std::vector<std::size_t> links; ///< By wire, the view's link that it is a part of.
    };

    View view;
    Marks marks;
    std::vector<Rect> rects; ///< By box.
    std::unordered_map<BoxId, Frame> frames;
    std::vector<std::vector<Rect>> outlines; ///< By mark: one around all its boxes, or one around each.
    /// Each rectangle of those, with its mark, since one candidate may run the length of the picture.
    std::vector<std::pair<std::size_t, Rect>> outlinePieces;
    RectTree outlineTree;             ///< Of the pieces.
    std::vector<Category> categories; ///< Those in the picture, for the legend.
    std::set<EdgeKind> indirectEdges; ///< Likewise, the kinds other than data.
    std::size_t fallbacks = 0;        ///< How many frames the engine failed on.

    [[nodiscard]] const Rect& rect(BoxId box) const { return rects[box.index()]; }
    [[nodiscard]] const Rect& bounds() const { return rects.front(); }

    /// The extra line of a closed layer that holds candidates, or an empty string.
    [[nodiscard]] std::string noteOn(BoxId box) const;
};

/// Solutions by the bytes of their problems. Keep one between layouts of the same recording.
using LayoutCache = std::unordered_map<std::string, std::shared_ptr<const ScopeLayout>>;

/// Lays out each open frame by itself, innermost first. Throws Stopped if asked to stop.
Scene layOut(View view, Marks marks, Engine& engine, LayoutCache& cache, const std::stop_token& stop = {});

} // namespace fusescope
