// What the HTML export is made from: ways to draw any layer, and regions to explain.
#pragma once

#include "graph/export/notes.h"
#include "graph/layout/scene.h"

#include <functional>

namespace fusescope {

/// A picture of the recording, or of a rewrite of it.
struct Plate {
    std::shared_ptr<const Scene> scene;
    std::function<BoxId(NodeId recorded)> boxOf; ///< No id for what is not in it.
};

struct Tour {
    /// One way of drawing everything.
    struct Look {
        std::string title;
        Plate first;
        /// The layers and ops right inside a layer or, for no id, outside all layers.
        std::function<Plate(NodeId layer)> inside;
    };

    /// Regions that a person counts as one.
    struct Series {
        std::string where;
        std::vector<std::size_t> regions; ///< By their position.
        /// Of the first of them, with a caption each.
        std::function<std::vector<std::pair<std::string, Scene>>()> drawings;
        /// What to write in the place of the first of them: where, the code, and how to use it. Or nothing.
        std::vector<std::string> advice;
    };

    std::shared_ptr<const Graph> recording;
    ViewOptions view;
    std::vector<Look> looks;
    std::size_t firstLook = 0;
    std::string regionsTitle;
    std::vector<Region> regions;
    std::vector<Series> series;     ///< The most valuable first.
    Sections report;                ///< Beyond what explainRecording says.
    std::optional<Section> changes; ///< From another model. A note is also shown with its node.
    bool hasOwnColours = false;     ///< Some look colours identical layers differently.
    bool withSource = true;
    std::size_t limit = 8'000'000; ///< In bytes. Levels of layers that would not fit it are left out.
};

} // namespace fusescope
