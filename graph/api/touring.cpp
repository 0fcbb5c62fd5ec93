#include "graph/api/touring.h"

#include "graph/analysis/training.h"
#include "graph/api/before_after.h"
#include "graph/api/catalogue.h"
#include "graph/core/text.h"
#include "graph/fusion/plan/advice.h"
#include "graph/fusion/plan/plan_regions.h"
#include "graph/view/layer_tree.h"

#include <algorithm>

namespace fusescope {
namespace {

Plate plateOf(Picture drawn) {
    const auto picture = std::make_shared<const Picture>(std::move(drawn));
    return {{picture, &picture->scene}, [picture](NodeId recorded) {
                const NodeId shown = picture->shown->shownAs[recorded];
                return shown ? picture->scene.view.boxOf(shown) : BoxId();
            }};
}

Tour::Look lookOf(std::string title, const std::shared_ptr<const Graph>& recording, PictureOptions options,
                  const Choices& choices, const CommandLine& layoutProgram) {
    const auto illustrator = std::make_shared<Illustrator>(recording, layoutProgram);
    if (options.view.colourBy <= ColourBy::Dtype) {
        options.view.colourBy = ColourBy::Category; // The page colours by cost itself.
    }
    options.view.paper.reset();
    Picture first = illustrator->draw(options, choices);
    options.view.opened.clear();
    options.view.openedWhole.clear();
    options.view.closePatterns.clear();
    options.view.openPatterns.clear();
    options.view.depth.reset();
    options.view.mostSiblings = 0;
    options.view.opensCards = true;
    const auto inside = [=, shown = first.shown](NodeId layer) {
        PictureOptions own = options;
        own.view.chosen.emplace();
        if (layer) {
            // The two passes of a layer are two layers of that picture.
            if (!shown->shownAs[layer] || options.view.phases == Phases::Both) {
                return Plate();
            }
            own.view.chosen->insert(keyOf(*recording, layer));
            own.view.only = recording->name(layer);
            own.view.call = recording->layer(layer).call;
            own.view.isThisOneCall = false;
        }
        Picture picture = illustrator->draw(own, choices);
        return picture.scene.view.boxes.size() > 1 ? plateOf(std::move(picture)) : Plate();
    };
    return {std::move(title), plateOf(std::move(first)), inside};
}

std::vector<Tour::Series> seriesOf(const std::shared_ptr<const Graph>& recording, const Choices& choices,
                                   const std::vector<Region>& regions) {
    std::unordered_map<std::size_t, std::size_t> positions;
    std::ranges::for_each(regions,
                          [&](const Region& region) { positions.emplace(region.id, positions.size()); });
    const Catalogue catalogue(*recording, *choices.fusions);
    Adviser adviser(*recording);
    const auto adviceFor = [&](std::size_t largest, std::size_t count) -> std::vector<std::string> {
        const auto found = adviser.editWithin(*choices.fusions, largest);
        if (!found) {
            return {};
        }
        return {linesOf(*recording, choices.fusions->candidates[found->first]), found->second.code,
                std::string(trimmed(usageOf(*recording, found->second, count > 1) + " " +
                                    adviser.cautionFor(*choices.fusions, found->first)))};
    };
    std::vector<Tour::Series> all;
    for (const Family& family : catalogue.families) {
        std::map<RegionState, std::vector<std::size_t>> byState;
        for (const std::size_t candidate : family.members) {
            if (positions.contains(candidate)) {
                byState[regions[positions.at(candidate)].state].push_back(candidate);
            }
        }
        for (const std::vector<std::size_t>& members : byState | std::views::values) {
            const auto drawings = [recording, fusions = choices.fusions, first = members.front()] {
                std::vector<std::pair<std::string, Scene>> captioned;
                for (Scene& scene : beforeAndAfter(recording, *fusions, first)) {
                    captioned.emplace_back(fusions->candidates[first].refusal ? "As recorded"
                                           : captioned.empty()                ? "Before"
                                                                              : "After",
                                           std::move(scene));
                }
                return captioned;
            };
            all.push_back({placesText(*recording, *choices.fusions, members), {}, drawings});
            all.back().advice = adviceFor(members.front(), members.size());
            std::ranges::for_each(members, [&](std::size_t candidate) {
                all.back().regions.push_back(positions.at(candidate));
            });
        }
    }
    return all;
}

/// In the layer or, for no id, anywhere.
bool hasBackwardOps(const Graph& recording, NodeId layer) {
    return recording.isTrainingStep() && (!layer || std::ranges::any_of(recording.ops(), [&](NodeId op) {
               return recording.op(op).phase == Phase::Backward && commonLayer(recording, op, layer) == layer;
           }));
}

} // namespace

Tour tourOf(const std::shared_ptr<const Graph>& recording, const PictureOptions& options,
            const Choices& choices, const CommandLine& layoutProgram) {
    Tour tour{.recording = recording,
              .view = options.view,
              .regionsTitle = "Fusions",
              .withSource = options.withSource};
    tour.regions = regionsOf(*recording, *choices.fusions, {}, choices.plan);
    tour.series = seriesOf(recording, choices, tour.regions);
    PictureOptions plain = options;
    plain.outlines = plain.fused = plain.kernels = false;
    plain.view.phases = Phases::Forward;
    plain.view.colourBy = ColourBy::Category;
    const auto addLook = [&](const char* title, bool isAsked,
                             const std::function<void(PictureOptions&)>& change) {
        PictureOptions own = plain;
        change(own);
        tour.firstLook = isAsked ? tour.looks.size() : tour.firstLook;
        tour.hasOwnColours =
            tour.hasOwnColours || own.kernels || own.view.changes || own.view.colourBy != ColourBy::Category;
        tour.looks.push_back(lookOf(title, recording, own, choices, layoutProgram));
    };
    addLook(options.view.heat      ? "By error"
            : options.view.changes ? "By change"
                                   : "As recorded",
            true, [](PictureOptions&) {});
    if (!tour.regions.empty()) {
        addLook("With fusions marked", options.outlines, [](PictureOptions& own) { own.outlines = true; });
    }
    if (!choices.plan.empty() && !options.view.changes) {
        addLook("Fused", options.fused, [](PictureOptions& own) { own.fused = true; });
    }
    if (recording->info().compilation) {
        addLook("Under torch.compile", options.kernels && !options.fused,
                [](PictureOptions& own) { own.kernels = true; });
    }
    if (hasBackwardOps(*recording, onlyLayer(*recording, options.view))) {
        addLook("Backward", options.view.phases == Phases::Backward,
                [](PictureOptions& own) { own.view.phases = Phases::Backward; });
        addLook("Forward and backward", options.view.phases == Phases::Both,
                [](PictureOptions& own) { own.view.phases = Phases::Both; });
    }
    if (TrainingMemory::appliesTo(*recording)) {
        addLook("Saved for backward", options.view.colourBy == ColourBy::Saved,
                [](PictureOptions& own) { own.view.colourBy = ColourBy::Saved; });
    }
    if (std::ranges::any_of(recording->info().gradients,
                            [](const Gradient& each) { return each.isMeasured(); })) {
        addLook("Gradient norms", options.view.colourBy == ColourBy::Gradient,
                [](PictureOptions& own) { own.view.colourBy = ColourBy::Gradient; });
    }
    return tour;
}

} // namespace fusescope
