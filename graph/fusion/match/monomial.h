// A tensor as a number times powers of other tensors, however its products, quotients and roots were spelled.
#pragma once

#include "graph/fusion/match/matcher.h"

namespace fusescope {

struct Monomial {
    struct Factor {
        NodeId tensor;
        double power = 1;
    };

    double coefficient = 1;
    std::vector<Factor> factors; ///< No two are the same value.
    std::vector<NodeId> ops;     ///< Those that make it of the factors, with the no-ops between them.
};

/// Whether the op multiplies, divides, or raises to a fixed power.
bool isMultiplicative(const Graph& graph, NodeId op);

/// `opens` says of each such op whether to look into it, or to take its result as a factor.
Monomial monomialOf(const Graph& graph, NodeId tensor, const std::function<bool(NodeId op)>& opens);

/// The tensor and the number of `tensor + number`, either way round.
std::optional<std::pair<NodeId, double>> asShift(const Graph& graph, NodeId op);

/// Equal to six digits, as a constant that somebody typed may be.
bool isAbout(double number, double wanted);

} // namespace fusescope
