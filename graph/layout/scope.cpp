#include "graph/layout/scope.h"

#include "graph/layout/ordering.h"
#include "graph/layout/placement.h"
#include "graph/layout/ranks.h"
#include "graph/layout/routes.h"

namespace fusescope {

ScopeLayout layOutScope(const ScopeProblem& problem, Engine& engine) {
    Grid grid = makeGrid(problem);
    const bool engineWorked = orderRows(grid, engine);
    placeCells(grid);
    if (problem.title.width == 0) {
        tuckEnds(grid);
    }
    ScopeLayout layout = route(problem, std::move(grid));
    layout.usedFallback = !engineWorked;
    return layout;
}

} // namespace fusescope
