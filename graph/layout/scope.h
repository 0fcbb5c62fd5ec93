// The layout of one open frame by itself. Frames with equal problems share one solution, so
// identical blocks look identical, and opening a layer lays out only it and the frames around it.
#pragma once

#include "graph/layout/engine.h"
#include "graph/layout/rect_tree.h"

#include <limits>
#include <memory>

namespace fusescope {

struct ScopeLayout;

struct ScopeProblem {
    static constexpr int boundary = -1;
    static constexpr int noPort = -1;

    struct Child {
        Size size;
        std::shared_ptr<const ScopeLayout> inner; ///< Set for a frame.
    };
    /// A child, or the frame's own boundary. A frame has one port for each tensor that crosses it.
    struct End {
        int child = boundary;
        int port = noPort;
        auto operator<=>(const End&) const = default;
    };
    struct Wire {
        End from;
        std::vector<End> to;
    };

    std::vector<Child> children;
    std::vector<Wire> wires;
    int inPorts = 0;
    int outPorts = 0;
    Size title;        ///< On one line. Empty for the canvas.
    Size stackedTitle; ///< On two.
    bool sideways = false;
    bool tight = false; ///< For a region, which hugs its boxes.
};

/// In the frame's own coordinates.
struct ScopeLayout {
    struct Port {
        double position = 0;  ///< Across the flow: x, or y if sideways.
        double shortfall = 0; ///< Of the longest path through it, against the frame's main path.
    };
    /// One wire's whole tree.
    struct Route {
        Path path;
        std::vector<Point> arrows; ///< The tips, which point along the flow.
        Rect bounds;
    };

    Size size;
    std::vector<Rect> children;
    std::vector<Route> routes; ///< By wire.
    std::vector<Port> inPorts;
    std::vector<Port> outPorts;
    double mainLength = 1; ///< The number of rows, counting those inside frames.
    Rect title;
    bool titleStacked = false;
    bool usedFallback = false; ///< The engine failed on it.
    RectTree childTree;
    RectTree routeTree;
};

ScopeLayout layOutScope(const ScopeProblem& problem, Engine& engine);

} // namespace fusescope
