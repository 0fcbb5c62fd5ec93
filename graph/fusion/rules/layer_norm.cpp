// layer-norm: (x - mean) / sqrt(var + eps), with or without a weight and a bias.
#include "graph/fusion/match/norms.h"

namespace fusescope::rules::layer_norm {

Rule rule() {
    return {.name = "layer-norm",
            .summary = "Replaces a layer norm written out with the one op",
            .find = atEachOp([](const Context& context, NodeId last) {
                return matchNorm(context, last, OpKind::LayerNorm);
            }),
            .after = {"silu"},
            .isOneFunction = true};
}

} // namespace fusescope::rules::layer_norm
