// A scene as it is exported: on a background, with its legend and a caption.
#pragma once

#include "graph/layout/drawing.h"

namespace fusescope {

struct Page {
    const Scene& scene;
    Theme theme;
    std::string caption;
    /// The other side of a diff, drawn to the right. Both then have their model's name above them.
    const Scene* beside = nullptr;

    [[nodiscard]] Size size() const;
    void draw(Surface& surface, double scale = 1) const;
};

} // namespace fusescope
