#include "graph/api/picture_warnings.h"

#include "graph/analysis/training.h"
#include "graph/core/path_range.h"
#include "graph/view/layer_tree.h"
#include "graph/view/style.h"

#include <algorithm>

namespace fusescope {
namespace {

void warnOfIdlePatterns(const View& view, const Warn& warn) {
    for (const auto* patterns : {&view.options.openPatterns, &view.options.closePatterns}) {
        for (const std::string& pattern : *patterns) {
            const auto fits = [&](const std::string& text) { return fitsPattern(text, pattern); };
            if (std::ranges::none_of(
                    view.graph->modules(),
                    [&](const Module& module) { return fits(module.path) || fits(module.type); }) &&
                std::ranges::none_of(view.boxes,
                                     [&](const Box& box) { return box.card && fits(box.name); })) {
                warn("No layer's path or class, and no card in the picture, fits '" + pattern +
                     "'. A pattern must fit the whole name, as '*.attn' or '*Attention' does.");
            }
        }
    }
}

void warnOfEmptyLayer(const Picture& picture, const Warn& warn) {
    const View& view = picture.scene.view;
    if (view.options.only &&
        std::ranges::none_of(view.opBoxes, [](BoxId box) { return static_cast<bool>(box); })) {
        warn("The layer '" + *view.options.only + "' has no op to draw" +
             (picture.shown->stage.matchCount > 0 ? " once the plan is fused" : "") +
             ". Draw a layer around it.");
    }
}

/// Whether some layers have such a path, and every one that has a box is folded onto another copy.
bool fitsOnlyFolded(const View& view, const std::string& pattern, std::span<const NodeId> layers) {
    const Graph& graph = *view.graph;
    bool fitsFolded = false;
    for (const NodeId layer : layers) {
        const BoxId box = fitsPattern(graph.name(layer), pattern) ? view.boxOf(layer) : BoxId();
        if (const NodeId drawn = box ? view[box].node : NodeId()) {
            if (const NodeId common = commonLayer(graph, layer, drawn); common == layer || common == drawn) {
                return false;
            }
            fitsFolded = true;
        }
    }
    return fitsFolded;
}

/// A fold is styled as its first copy is.
void warnOfFoldedStyles(const View& view, const Warn& warn) {
    const Graph& graph = *view.graph;
    std::vector<NodeId> layers;
    std::ranges::copy_if(graph.ids(), std::back_inserter(layers),
                         [&](NodeId id) { return graph.isLayer(id); });
    layers = oneCallOfEach(graph, layers);
    for (const StyleRule& rule : view.options.style->nodes.general) {
        if (const auto pattern = rule.patterns.find("path");
            pattern != rule.patterns.end() && fitsOnlyFolded(view, pattern->second, layers)) {
            warn("The style's rule for '" + pattern->second +
                 "' changes nothing, since a fold is styled as its first copy. Add --no-fold to draw each "
                 "copy.");
        }
    }
}

} // namespace

void warnOfPicture(const Picture& picture, const Warn& warn) {
    const View& view = picture.scene.view;
    if (const std::string warning = picture.warning(); !warning.empty()) {
        warn(warning);
    }
    warnOfIdlePatterns(view, warn);
    warnOfEmptyLayer(picture, warn);
    if (view.only && view.options.phases == Phases::Both && picture.graph().isTrainingStep()) {
        warn("With --layer, --phase both draws only the layer's forward pass. Use --phase backward for the "
             "rest.");
    }
    if (view.options.style && !view.options.style->nodes.general.empty()) {
        warnOfFoldedStyles(view, warn);
    }
}

void warnOfMissingHeat(const Graph& recording, ColourBy colourBy, const Warn& warn) {
    if (colourBy == ColourBy::Gradient && !(recording.isTrainingStep() && recording.hasStatistics())) {
        warn("The recording has no norms of gradients to colour by. Record it with --backward --stats.");
    } else if (colourBy == ColourBy::Saved && !TrainingMemory::appliesTo(recording)) {
        warn("The recording has no saved activations to colour by. Record it with --train.");
    }
}

void warnOfWhatPagesLack(const ViewOptions& view, const Warn& warn) {
    const auto lacks = [&](bool isAsked, const std::string& what) {
        if (isAsked) {
            warn("A web page has no " + what + ". Export a picture for that.");
        }
    };
    lacks(view.paper.has_value(), "--page");
    lacks(view.style && view.style->theme == "print", "--theme print");
    lacks(view.colourBy == ColourBy::Params || view.colourBy == ColourBy::Dtype,
          "--color-by " + std::string(colourByNames.at(static_cast<std::size_t>(view.colourBy))));
    lacks(view.phases != Phases::Forward && view.colourBy > ColourBy::Dtype,
          "backward pass in these colours");
}

} // namespace fusescope
