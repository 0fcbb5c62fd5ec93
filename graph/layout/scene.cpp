#include "graph/layout/scene.h"

#include "graph/analysis/aliases.h"
#include "graph/core/error.h"
#include "graph/layout/tags.h"
#include "graph/layout/text_layout.h"
#include "graph/layout/wiring.h"
#include "graph/view/style.h"

#include <array>
#include <bit>

namespace fusescope {
namespace {

/// The cache owns every inner layout, so its address stands for it.
std::string keyOf(const ScopeProblem& problem) {
    std::string key;
    const auto add = [&](auto... values) {
        (key.append(std::bit_cast<std::array<char, sizeof(values)>>(values).data(), sizeof(values)), ...);
    };
    add(problem.title, problem.stackedTitle, problem.sideways, problem.tight, problem.children.size());
    for (const ScopeProblem::Child& child : problem.children) {
        add(child.size, reinterpret_cast<std::uintptr_t>(child.inner.get()));
    }
    for (const ScopeProblem::Wire& wire : problem.wires) {
        add(wire.from, wire.to.size());
        std::ranges::for_each(wire.to, add);
    }
    return key;
}

/// An op that a style fills does not show the colour of its category.
std::vector<Category> categoriesIn(const View& view) {
    std::set<Category> seen;
    for (const BoxId id : view.ids()) {
        const Box& box = view[id];
        if (box.kind == BoxKind::Op && !appearanceOf(view, id).fill) {
            seen.insert(isView(*view.graph, box.node) ? Category::Reshaping
                                                      : view.graph->meaning(box.node).category);
        }
        for (std::size_t i = 0; box.contents && i < categoryCount; ++i) {
            if (box.contents->opsByCategory[i] > 0) {
                seen.insert(static_cast<Category>(i));
            }
        }
    }
    return {seen.begin(), seen.end()};
}

} // namespace

Scene layOut(View view, Engine& engine, LayoutCache& cache, const std::stop_token& stop) {
    Scene scene{std::move(view)};
    const View& shown = scene.view;
    Wiring wiring(scene);
    for (const BoxId id : shown.ids() | std::views::reverse) {
        if (!shown[id].isFrame()) {
            continue;
        }
        if (stop.stop_requested()) {
            throw Stopped();
        }
        ScopeProblem problem = wiring.take(id);
        problem.sideways = shown.options.sideways;
        problem.tight = shown[id].kind == BoxKind::Region;
        if (shown[id].kind != BoxKind::Canvas) {
            const Label label = labelOf(shown, id);
            problem.title = layOutTitle(label, false).size;
            problem.stackedTitle = layOutTitle(label, true).size;
        }
        problem.children.reserve(shown[id].children.size());
        for (const BoxId child : shown[id].children) {
            const auto inner = shown[child].isFrame() ? scene.frames.at(child).layout : nullptr;
            problem.children.push_back(
                {inner ? inner->size : layOutLabel(labelOf(shown, child)).size, inner});
        }
        std::shared_ptr<const ScopeLayout>& solution = cache[keyOf(problem)];
        if (!solution) {
            ScopeLayout layout = layOutScope(problem, engine);
            layout.childTree = {layout.children.size(), [&](std::size_t i) { return layout.children[i]; }};
            layout.routeTree = {layout.routes.size(), [&](std::size_t i) { return layout.routes[i].bounds; }};
            solution = std::make_shared<const ScopeLayout>(std::move(layout));
            scene.fallbacks += solution->usedFallback ? 1U : 0U;
        }
        scene.frames[id].layout = solution;
    }

    scene.rects.resize(shown.boxes.size());
    const Size whole = scene.frames.at(BoxId(0)).layout->size;
    scene.rects.front() = {0, 0, whole.width, whole.height};
    for (const BoxId id : shown.ids()) {
        for (std::size_t i = 0; i < shown[id].children.size(); ++i) {
            scene.rects[shown[id].children[i].index()] =
                scene.frames.at(id).layout->children[i].moved(scene.rect(id).corner());
        }
    }
    for (const Mark& mark : shown.marks.all) {
        scene.regionLooks.emplace(mark.region.isEstimate ? RegionState::Proposed : mark.region.state,
                                  mark.region.isEstimate);
    }
    addTags(scene);
    scene.categories = categoriesIn(shown);
    scene.hasClosedLayers =
        std::ranges::any_of(shown.boxes, [](const Box& box) { return box.opens() && !box.isFrame(); });
    scene.hasCopies = std::ranges::any_of(shown.boxes, [](const Box& box) { return box.copies > 1; });
    for (const Link& link : shown.links) {
        scene.indirectEdges.insert(link.kind);
    }
    scene.indirectEdges.erase(EdgeKind::Data);
    return scene;
}

} // namespace fusescope
