// rms-norm: x / sqrt(mean(x²) + eps), with or without a weight. A cast to float32 and back stays
// outside the pattern, so the fused op still computes in float32.
#include "graph/fusion/match/norms.h"

namespace fusescope::rules::rms_norm {
namespace {

Pattern written() {
    using namespace patterns;
    const Pattern x = tensor("x");
    const Pattern meanSquare = op(OpKind::Mean, {squared(x)}) + number("eps");
    const Pattern plain = either({x * op(OpKind::Rsqrt, {meanSquare}), x / op(OpKind::Sqrt, {meanSquare})});
    return either({plain * tensor("weight"), plain});
}

std::optional<Match> match(const Context& context, NodeId last) {
    static const WrittenNorm norm{written(), OpKind::RmsNorm};
    return matchNorm(context, norm, last);
}

} // namespace

Rule rule() {
    return {.name = "rms-norm",
            .summary = "Replaces an RMS norm written out with the one op",
            .find = atEachOp(match),
            .after = {"layer-norm"},
            .isOneFunction = true};
}

} // namespace fusescope::rules::rms_norm
