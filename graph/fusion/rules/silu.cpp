// silu: x * sigmoid(x).
#include "graph/fusion/match/matcher.h"

namespace fusescope::rules::silu {
namespace {

std::optional<Match> match(const Context& context, NodeId last) {
    using namespace patterns;
    static const Pattern pattern = tensor("x") * op(OpKind::Sigmoid, {tensor("x")});
    const auto found = find(context.graph, pattern, last);
    if (!found) {
        return std::nullopt;
    }
    const Matcher matcher(context, *found);
    if (auto refusal = firstRefusal({matcher.obstacle(), matcher.requireOneDtype()})) {
        return matcher.refuse(std::move(*refusal));
    }
    Rewrite rewrite(context.graph);
    rewrite.run(OpKind::Silu, {{"self", {found->tensor("x")}}}, matcher.resultType());
    return matcher.accept(std::move(rewrite));
}

} // namespace

Rule rule() {
    return {.name = "silu",
            .summary = "Replaces x * sigmoid(x) with the one op",
            .find = atEachOp(match),
            .after = {"gelu"},
            .isOneFunction = true};
}

} // namespace fusescope::rules::silu
