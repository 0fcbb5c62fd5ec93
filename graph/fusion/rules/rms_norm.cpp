// rms-norm: x / sqrt(mean(x²) + eps), with or without a weight. A cast to float32 and back stays
// outside the pattern, so the fused op still computes in float32.
#include "graph/fusion/match/norms.h"

namespace fusescope::rules::rms_norm {

Rule rule() {
    return {.name = "rms-norm",
            .summary = "Replaces an RMS norm written out with the one op",
            .find = atEachOp([](const Context& context, NodeId last) {
                return matchNorm(context, last, OpKind::RmsNorm);
            }),
            .after = {"layer-norm"},
            .isOneFunction = true};
}

} // namespace fusescope::rules::rms_norm
