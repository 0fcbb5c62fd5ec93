// Draws a scene with a few primitives, so that the window, SVG, PNG and PDF show the same picture.
#pragma once

#include "graph/layout/scene.h"
#include "graph/layout/text_layout.h"
#include "graph/view/style.h"

#include <functional>

namespace fusescope {

constexpr double smallestTextScale = 0.3; ///< Below it, no text is drawn.

struct Stroke {
    Colour colour = 0;
    double width = 1;
    Dash dash = Dash::Solid;
};

/// The lengths of a dash and of the gap after it, in stroke widths.
std::array<double, 2> dashPattern(Dash dash);

class Surface {
public:
    /// What a set of primitives is, for formats that keep structure.
    struct Group {
        std::string id;
        std::string kind;
        std::string tooltip;
        BoxId box;
    };

    Surface() = default;
    Surface(const Surface&) = delete;
    Surface& operator=(const Surface&) = delete;
    virtual ~Surface() = default;

    /// A surface that has no use for the description never asks for it.
    virtual void beginGroup(const std::function<Group()>& /*describe*/) {}
    virtual void endGroup() {}
    virtual void rect(const Rect& rect, double radius, std::optional<Colour> fill,
                      std::optional<Stroke> stroke) = 0;
    virtual void path(const Path& path, Point origin, const Stroke& stroke) = 0;
    virtual void triangle(const std::array<Point, 3>& corners, Colour fill) = 0;
    virtual void text(const TextRun& run, Point origin, Colour colour) = 0;
};

Font fontIn(const Theme& theme, Font font);

struct Viewport {
    Rect area;        ///< In the scene. Nothing outside it is drawn.
    double scale = 1; ///< Pixels per point. What would be too small to see is left out.
};

/// What stays bright while the rest fades, by box and by link.
struct Spotlight {
    std::vector<bool> boxes;
    std::vector<bool> links;
};

struct Emphasis {
    const Spotlight* spotlight = nullptr;
    std::map<std::size_t, Colour> links; ///< Drawn heavier, from end to end.
    bool boxesOnly = false;
    bool openers = false;
};

void drawScene(const Scene& scene, const Theme& theme, Surface& surface, const Viewport& viewport,
               const Emphasis& emphasis = {});

Stroke strokeOf(const Theme& theme, EdgeKind kind);
Stroke strokeOf(const Scene& scene, const Theme& theme, std::size_t link);

} // namespace fusescope
