// hardsigmoid: relu6(x + 3) / 6, with a clamp or at another scale too.
#include "graph/fusion/match/activations.h"

namespace fusescope::rules::hardsigmoid {

Rule rule() {
    return {.name = "hardsigmoid",
            .summary = "Replaces hardsigmoid written out with the one op",
            .find = atEachOp([](const Context& context, NodeId last) {
                return matchHardActivation(context, last, OpKind::Hardsigmoid);
            }),
            .before = {"affine-fold", "conv-act"},
            .isOneFunction = true};
}

} // namespace fusescope::rules::hardsigmoid
