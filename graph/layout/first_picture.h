// Decides what the first picture of a model opens: as much as tells something, and fits.
#pragma once

#include "graph/layout/scene.h"

#include <functional>

namespace fusescope {

struct FirstPicture {
    std::set<LayerKey> layers;
    std::size_t mostSiblings = 0;
    bool isSpare = false;

    void applyTo(ViewOptions& options) const;
};

/// `draw` lays out a view with the options that it is given, which it does a number of times that is bounded
/// whatever the model.
FirstPicture chooseLayers(const Graph& graph, ViewOptions options,
                          const std::function<Scene(const ViewOptions&)>& draw);

/// On the paper of its options, or else in the usual room. A slide does not count if it has to be turned.
bool fitsPage(const Scene& scene);

} // namespace fusescope
