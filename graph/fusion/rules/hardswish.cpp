// hardswish: x * relu6(x + 3) / 6, with a clamp or at another scale too.
#include "graph/fusion/match/activations.h"

namespace fusescope::rules::hardswish {

Rule rule() {
    return {.name = "hardswish",
            .summary = "Replaces hardswish written out with the one op",
            .find = atEachOp([](const Context& context, NodeId last) {
                return matchHardActivation(context, last, OpKind::Hardswish);
            }),
            .after = {"silu"},
            .before = {"hardsigmoid"},
            .isOneFunction = true};
}

} // namespace fusescope::rules::hardswish
