// A fusion rule reads a const graph, and answers with a rewrite or with a refusal.
#pragma once

#include "graph/analysis/constants.h"
#include "graph/fusion/rewrite.h"

namespace fusescope {

/// Why a pattern that is there cannot be fused, in words that a person can act on.
struct Refusal {
    std::string reason;
    NodeId obstacle; ///< The op in the way, if one is.
};

using Verdict = std::optional<Refusal>;

struct Match {
    std::vector<NodeId> ops; ///< In order.
    Verdict refusal;
    Rewrite rewrite;      ///< Empty if refused.
    bool runnable = true; ///< False if no kernel runs the result, so that its gain is an estimate.
    std::string caveat;   ///< How the result differs, beyond rounding.
};

/// The graph that rules read, with the analyses that they share.
struct Context {
    explicit Context(const Graph& read) : graph(read), aliases(read), constants(read, aliases) {}

    const Graph& graph;
    Aliases aliases;
    Constants constants;
};

struct Rule {
    std::string_view name;
    std::string_view summary;
    std::vector<std::string_view> after; ///< The rules that should have their turn first.
    /// The match whose last op is `op`, if there is one.
    std::optional<Match> (*match)(const Context& context, NodeId op);
};

/// Every rule, each after those that it names.
const std::vector<Rule>& allRules();

/// The rules with these names, in the order of allRules(); all of them for no names. Throws
/// UsageError for a name that is unknown.
std::vector<Rule> rulesNamed(const std::vector<std::string>& names);

} // namespace fusescope
