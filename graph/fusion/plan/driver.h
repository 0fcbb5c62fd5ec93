// Lets rules rewrite a graph in turn until nothing changes.
#pragma once

#include "graph/fusion/plan/stage.h"

#include <set>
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

struct Rewritten {
    Stage stage;
    std::vector<std::string> unsettled; ///< The rules that were stopped while they still had matches.
};

/// Each turn that changes something copies the graph. Without a limit, a linear layer with a long chain of
/// constants after it would take quadratic time.
constexpr std::size_t mostTurnsByRule = 32;

/// Throws Stopped if asked to stop.
Rewritten rewriteUntilSettled(Stage stage, const std::vector<Rule>& rules, Selector& selector,
                              std::size_t mostTurns, const std::stop_token& stop = {});

/// By rule, the recorded ops of matches that a plan has chosen.
using Wanted = std::map<std::string, std::set<std::vector<RecordedId>>, std::less<>>;

/// The rule's matches that cover exactly some of those, which it takes off the list.
std::vector<Match> takeWanted(const Stage& stage, Context& context, const Rule& rule, Wanted& wanted,
                              std::size_t recordingSize);

/// Moves out the legal matches that share no op, preferring those that save most.
std::vector<Match> takeBest(std::vector<Match>& matches);

} // namespace fusescope
