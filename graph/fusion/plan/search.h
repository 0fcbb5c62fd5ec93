// Finds the candidates of a recording.
#pragma once

#include "graph/fusion/plan/plan.h"

#include <stop_token>

namespace fusescope {

/// Hears of legal matches, at the stage where they were found.
using MatchListener = std::function<void(const Stage& stage, std::string_view rule, std::span<const Match>)>;

/// Lets the rules rewrite until nothing changes, and lists what they matched on the way: what they
/// fused, what they could have fused instead, and what they refused. Throws Stopped if asked to stop.
/// `adopted` are taken first, wherever their rules still allow them. So a plan that was saved before the
/// rules changed has its candidates, even where the search now prefers others.
/// With neither those nor a listener, a long stretch of equal layers is searched in a few of them.
Fusions findFusions(const std::shared_ptr<const Graph>& recording, const std::vector<Rule>& rules,
                    const std::stop_token& stop = {}, const MatchListener& listener = {},
                    const std::vector<Group>& adopted = {});

} // namespace fusescope
