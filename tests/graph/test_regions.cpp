// Regions in a picture: each holds its own boxes and no others, and its chip touches nothing.
#include "graph/analysis/aliases.h"
#include "graph/core/files.h"
#include "graph/core/fsr_reader.h"
#include "graph/fusion/plan/apply.h"
#include "graph/fusion/plan/plan_regions.h"
#include "graph/fusion/plan/search.h"
#include "graph/view/labels.h"
#include "graph/view/overlay.h"
#include "tests/graph/geometry_checks.h"
#include "tests/graph/sketch.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_container_properties.hpp>

#include <random>

using namespace fusescope;

namespace {

Scene sceneWith(const Stage& stage, std::size_t recordingSize, const std::vector<Region>& regions,
                const ViewOptions& options) {
    PlainEngine engine;
    LayoutCache cache;
    const Renumbering<NodeId> shown = stage.shownAs(recordingSize);
    const RegionPool pool = RegionPool::of(regions);
    Overlay overlay(*stage.graph, pool, shown);
    overlay.pick(pool.all());
    return layOut(makeView(stage.graph, options, nullptr, &overlay), engine, cache);
}

/// By geometry alone, whatever the tree of boxes says.
void checkRegions(const Scene& scene, const Renumbering<NodeId>& shown, const std::vector<Region>& regions) {
    CHECK_THAT(testing::faultsOf(scene), Catch::Matchers::IsEmpty());
    const View& view = scene.view;
    std::vector<Rect> chips;
    for (const Mark& mark : view.marks.all) {
        std::set<BoxId> own;
        for (const RecordedId op : std::ranges::find(regions, mark.region.id, &Region::id)->ops) {
            own.insert(view.boxOf(shown[op]));
        }
        for (const BoxId frame : mark.frames) {
            const Rect chip = scene.titleOf(frame);
            const auto trespasses = [&](BoxId box) {
                const bool isOwn = own.contains(box) ||
                                   (view[box].kind == BoxKind::Tensor &&
                                    own.contains(view.boxOf(view.graph->tensor(view[box].node).producer)));
                return !view[box].isFrame() && (chip.intersects(scene.rect(box)) ||
                                                (!isOwn && scene.rect(frame).intersects(scene.rect(box))));
            };
            CHECK(std::ranges::none_of(view.ids() | std::views::filter([&](BoxId box) {
                                           return chip.grown(1e4).intersects(scene.rect(box));
                                       }),
                                       trespasses));
            CHECK(std::ranges::none_of(chips, [&](const Rect& other) { return other.intersects(chip); }));
            chips.push_back(chip);
        }
    }
}

ViewOptions switchesOf(unsigned seed, std::uint32_t depth) {
    return {.depth = depth,
            .fold = (seed & 1U) != 0,
            .hideViews = (seed & 2U) != 0,
            .tensorNodes = (seed & 4U) != 0,
            .sideways = (seed & 8U) != 0};
}

std::shared_ptr<const Graph> frozen(const std::string& name) {
    return std::make_shared<const Graph>(readRecording(readFile(FUSESCOPE_TESTS "/fixtures/" + name), name));
}

std::vector<std::string> chipsOf(const Scene& scene) {
    std::vector<std::string> chips;
    for (const BoxId id : scene.view.ids()) {
        if (const Label label = labelOf(scene.view, id); !label.note.empty() || label.look == Look::Region) {
            chips.push_back(label.title.left + label.count + (label.note.empty() ? "" : ": " + label.note));
        }
    }
    return chips;
}

} // namespace

TEST_CASE("any sets of ops are drawn as regions without faults, even those that cross layers and each "
          "other's paths") {
    const unsigned seed = GENERATE(range(0U, 48U));
    const std::uint32_t depth = GENERATE(1U, 2U, ViewOptions::allDepths);
    CAPTURE(seed, depth);
    const auto graph = testing::Sketch::random(seed, 50);
    std::mt19937 dice(seed);
    std::vector<Region> regions(14);
    for (std::size_t place = 0; place < graph->ops().size(); ++place) {
        const std::size_t id = ((place / 5) + (dice() % 3)) % regions.size();
        regions[id].id = id;
        regions[id].label = std::string(1 + (id * 2), 'w');
        regions[id].ops.insert(regions[id].ops.end(), dice() % 4 == 0 ? 0 : 1,
                               RecordedId(graph->ops()[place]));
    }
    std::erase_if(regions, [](const Region& region) { return region.ops.empty(); });
    const Stage stage = Stage::of(graph);
    checkRegions(sceneWith(stage, graph->size(), regions, switchesOf(seed, depth)),
                 stage.shownAs(graph->size()), regions);
}

TEST_CASE("the fusions of real recordings are drawn without faults, ticked or not") {
    const auto graph = frozen(GENERATE("format-1.fsr", "format-2.fsr"));
    const Fusions fusions = findFusions(graph, allRules());
    const unsigned seed = GENERATE(range(0U, 16U));
    CAPTURE(seed);
    std::mt19937 dice(seed);
    Plan ticked;
    for (std::size_t index = 0; index < fusions.candidates.size(); ++index) {
        if (dice() % 3 == 0) {
            choose(ticked, fusions, index, true);
        }
    }
    const std::vector<Region> regions = regionsOf(*graph, fusions, ticked, ticked);
    std::multiset<RecordedId> ops;
    std::ranges::for_each(regions,
                          [&](const Region& region) { ops.insert(region.ops.begin(), region.ops.end()); });
    CHECK(std::ranges::adjacent_find(ops) == ops.end());
    const Stage stage = applyPlan(graph, fusions, ticked);
    checkRegions(sceneWith(stage, graph->size(), regions, switchesOf(seed, ViewOptions::allDepths)),
                 stage.shownAs(graph->size()), regions);
}

TEST_CASE("a picture names the largest steps, and counts those of one copy of a closed layer") {
    const auto graph = frozen("format-1.fsr");
    const Fusions fusions = findFusions(graph, allRules());
    const Scene scene = sceneWith(Stage::of(graph), graph->size(), regionsOf(*graph, fusions, {}, {}),
                                  {.depth = 1, .opened = {{{"layer1", 0}, true}}});
    // resnet18 has two convolutions in each block, and one more wherever the size halves.
    CHECK(chipsOf(scene) ==
          std::vector<std::string>{"conv + bn + relu", "layer1.0–1×2: 2 fusions proposed in each",
                                   "layer2: 5 fusions proposed", "layer3: 5 fusions proposed",
                                   "layer4: 5 fusions proposed"});
}
