// Lets rules rewrite a graph in turn until nothing changes.
#pragma once

#include "graph/fusion/plan/stage.h"

#include <stop_token>

namespace fusescope {

/// Decides which of a rule's matches are applied.
class Selector {
public:
    Selector() = default;
    Selector(const Selector&) = delete;
    Selector& operator=(const Selector&) = delete;
    virtual ~Selector() = default;

    /// Returns legal matches that share no op. `later` are the rules whose turn is still to come.
    virtual std::vector<Match> turn(const Stage& stage, Context& context, const Rule& rule,
                                    std::span<const Rule> later) = 0;
};

/// Throws Stopped if asked to stop.
Stage rewriteUntilSettled(Stage stage, const std::vector<Rule>& rules, Selector& selector,
                          const std::stop_token& stop = {});

/// Moves out the legal matches that share no op, preferring those that save most.
std::vector<Match> takeBest(std::vector<Match>& matches);

} // namespace fusescope
