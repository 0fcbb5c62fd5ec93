// What lies at a point of a scene, or in an area.
#pragma once

#include "graph/layout/scene.h"

namespace fusescope {

/// The innermost box at a point; no id on the bare canvas.
BoxId boxAt(const Scene& scene, Point point);
/// A part of a box that does something of its own when it is clicked.
struct Control {
    enum class Kind : std::uint8_t {
        Opener, ///< Opens or closes a layer.
        Count,  ///< Of the regions in a closed layer.
        Tick,   ///< On a chip.
        Chip,
    };
    Kind kind = Kind::Opener;
    BoxId box;

    bool operator==(const Control&) const = default;
};
std::optional<Control> controlAt(const Scene& scene, Point point);
/// Nothing if the box has no such control.
std::optional<Rect> rectOf(const Scene& scene, Control control);

/// The first `most` of a frame's children that touch an area.
std::vector<BoxId> childrenIn(const Scene& scene, BoxId frame, const Rect& area, std::size_t most);
/// The view's link that passes nearest to a point, within `reach`.
std::optional<std::size_t> linkNear(const Scene& scene, Point point, double reach);

} // namespace fusescope
