#include "graph/api/touring.h"

#include "graph/api/before_after.h"
#include "graph/api/catalogue.h"
#include "graph/fusion/plan/advice.h"
#include "graph/fusion/plan/plan_regions.h"

#include <algorithm>

namespace fusescope {
namespace {

Plate plateOf(Picture drawn) {
    const auto picture = std::make_shared<const Picture>(std::move(drawn));
    return {{picture, &picture->scene}, [picture](NodeId recorded) {
                const NodeId shown = picture->shown->shownAs[recorded.index()];
                return shown ? picture->scene.view.boxOf[shown.index()] : BoxId();
            }};
}

Tour::Look lookOf(std::string title, const std::shared_ptr<const Graph>& recording, PictureOptions options,
                  const Choices& choices, const CommandLine& layoutProgram) {
    const auto illustrator = std::make_shared<Illustrator>(recording, layoutProgram);
    options.view.colourBy = ColourBy::Category; // The page colours by cost itself.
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
            if (!shown->shownAs[layer.index()]) {
                return Plate();
            }
            own.view.chosen->insert(keyOf(*recording, layer));
            own.view.only = recording->name(layer);
            own.view.call = recording->layer(layer).call;
            own.view.namesOnly = false;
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
                usageOf(*recording, found->second, count > 1)};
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

} // namespace

Tour tourOf(const std::shared_ptr<const Graph>& recording, const PictureOptions& options,
            const Choices& choices, const CommandLine& layoutProgram) {
    Tour tour{.recording = recording,
              .view = options.view,
              .regionsTitle = "Fusions",
              .withSource = options.withSource};
    tour.regions = regionsOf(*recording, *choices.fusions, {}, choices.plan);
    tour.series = seriesOf(recording, choices, tour.regions);
    const auto addLook = [&](const char* title, bool outlines, bool fused) {
        if (fused ? options.fused : outlines == options.outlines) {
            tour.firstLook = tour.looks.size();
        }
        tour.looks.push_back(
            lookOf(title, recording,
                   {options.view, outlines, fused, options.times, options.withSource, options.proof}, choices,
                   layoutProgram));
    };
    addLook("As recorded", false, false);
    if (!tour.regions.empty()) {
        addLook("With fusions marked", true, false);
    }
    if (!choices.plan.empty()) {
        addLook("Fused", false, true);
    }
    return tour;
}

} // namespace fusescope
