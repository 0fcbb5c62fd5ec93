#include "graph/api/before_after.h"

#include "graph/analysis/excerpt.h"
#include "graph/fusion/plan/apply.h"

namespace fusescope {
namespace {

/// Downwards, unless it is narrower from left to right.
Scene sceneOfOps(const Graph& graph, const std::vector<NodeId>& ops) {
    PlainEngine engine;
    LayoutCache cache;
    const auto excerpt = std::make_shared<const Graph>(excerptOf(graph, ops));
    const auto sceneOf = [&](bool sideways) {
        return layOut(makeView(excerpt, {.depth = ViewOptions::allDepths, .sideways = sideways}), engine,
                      cache);
    };
    Scene down = sceneOf(false);
    Scene across = sceneOf(true);
    return std::move(across.bounds().width < down.bounds().width ? across : down);
}

} // namespace

std::vector<Scene> beforeAndAfter(const std::shared_ptr<const Graph>& recording, const Fusions& fusions,
                                  std::size_t candidate) {
    constexpr std::size_t mostOps = 60;
    const Candidate& own = fusions.candidates[candidate];
    std::vector<Scene> scenes;
    if (own.ops.size() > mostOps) {
        return scenes;
    }
    std::set<NodeId> before(own.ops.begin(), own.ops.end());
    if (own.refusal && own.refusal->obstacle && recording->isOp(own.refusal->obstacle)) {
        before.insert(own.refusal->obstacle);
    }
    scenes.push_back(sceneOfOps(*recording, {before.begin(), before.end()}));
    if (!own.refusal) {
        Plan plan;
        choose(plan, fusions, candidate, true);
        const Stage stage = applyPlan(recording, fusions, plan);
        std::vector<NodeId> made;
        std::ranges::copy_if(stage.graph->ops(), std::back_inserter(made),
                             [&](NodeId op) { return static_cast<bool>(stage.makerOf(op)); });
        scenes.push_back(sceneOfOps(*stage.graph, made));
    }
    return scenes;
}

} // namespace fusescope
