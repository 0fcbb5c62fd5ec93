// A fusion rule reads a const graph, and answers with a rewrite or with a refusal.
#pragma once

#include "graph/analysis/constants.h"
#include "graph/fusion/match/rewrite.h"

#include <algorithm>
#include <array>
#include <functional>

namespace fusescope {

/// Why a pattern that is there cannot be fused, in words that a person can act on.
struct Refusal {
    std::string reason;
    NodeId obstacle; ///< The op in the way, if one is.
};

/// What is known of a fusion without running it.
struct Claim {
    bool runnable = true;   ///< False if no kernel runs the result, so that its gain is an estimate.
    bool generable = false; ///< A kernel can be generated for it.
    std::size_t opsRemoved = 0;
    double bytesSaved = 0;            ///< Of memory traffic.
    std::string caveat;               ///< How the result differs, beyond rounding.
    bool usesKernel = false;          ///< A back end runs it, and the caveat is that back end's.
    std::vector<std::string> becomes; ///< The ops that run in its place.
    bool holdsSizes = false; ///< Its rewrite has sizes as numbers, so it fits those of the recording alone.
    bool yields = false;     ///< It gains too little to take the place of another in the default plan.
    /// The relative error that remains in float64, as when the model spells a constant to nine digits.
    double slack = 0;
    /// For a quantizer, its lowest and highest output before the rewrite, and after.
    std::optional<std::array<double, 4>> ranges;

    bool operator==(const Claim&) const = default;
};

struct Match {
    std::vector<NodeId> ops; ///< In order.
    std::optional<Refusal> refusal;
    Rewrite rewrite; ///< Empty if refused.
    Claim claim;
    /// If set, the rewrite goes where the first op is, not the last, and these nodes move ahead of it.
    std::optional<std::vector<NodeId>> hoisted;
    std::string name; ///< Of a group.
    /// If set, what to write in the source, where `rewrite` leans on more than those lines can know.
    std::shared_ptr<const Rewrite> forSource;

    [[nodiscard]] NodeId anchor() const { return hoisted ? ops.front() : ops.back(); }
};

/// The graph that rules read, with the analyses that they share.
struct Context {
    explicit Context(const Graph& read, Bodies wanted = Bodies::Whole)
        : graph(read), bodies(wanted), aliases(read), constants(read, aliases) {}

    /// A rule that takes any number of ops joins only those of one team. So a plan gets the
    /// candidates that it names, even where a larger one would be possible.
    [[nodiscard]] std::size_t teamOf(NodeId op) const { return teams.empty() ? 0 : teams[op.index()]; }
    /// False if a match of just these ops would be thrown away, so that its rewrite is not worth making.
    [[nodiscard]] bool wants(std::span<const NodeId> ops) const {
        return !contested || std::ranges::any_of(ops, contested);
    }

    const Graph& graph;
    Bodies bodies;
    Aliases aliases;
    Constants constants;
    std::vector<std::uint32_t> teams; ///< By node.
    std::function<bool(NodeId op)>
        contested; ///< If set, only the legal matches that have such an op are looked at.
};

/// Finds at least the matches that end at any of `ops`, which are in order. Of those that overlap, the one
/// that saves most is taken. A file can give an op arguments that no real one has, so a rule checks those
/// that it reads; whatever it throws is a fault of its own.
using Finder = std::function<std::vector<Match>(const Context& context, std::span<const NodeId> ops)>;

using MatchAt = std::function<std::optional<Match>(std::size_t index)>;

/// The matches at the indices below `count`, in order. Several threads call `matchAt` at once, if each gets
/// at least `fewestForThread` indices.
std::vector<Match> inThreads(std::size_t count, std::size_t fewestForThread, const MatchAt& matchAt);

/// For a rule that has at most one match whose last op is `op`. In a large graph, several threads call
/// `match` at once.
Finder atEachOp(std::optional<Match> (*match)(const Context& context, NodeId op));

struct Rule {
    /// The rules of one phase take turns until nothing changes, and then those of the next.
    enum class Phase : std::uint8_t { Kernels, Leftovers };

    std::string_view name;
    std::string_view summary;
    Finder find;
    std::vector<std::string_view> after;  ///< The rules that should have their turn first.
    std::vector<std::string_view> before; ///< And those that should have theirs later.
    Phase phase = Phase::Kernels;
    /// It takes what other rules leave, so its matches are not listed as alternatives to theirs.
    bool isFallback = false;
    /// Its pattern is one function, written out. A picture then calls it by the rule's name, and not by its
    /// ops'.
    bool isOneFunction = false;
};

} // namespace fusescope
