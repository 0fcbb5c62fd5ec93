// silu: x * sigmoid(x).
#include "graph/fusion/matcher.h"
#include "graph/fusion/rules/rules.h"

namespace fusescope::rules {
namespace {

std::optional<Match> match(const Context& context, NodeId last) {
    using namespace patterns;
    static const Pattern pattern = tensor("x") * op("sigmoid", {tensor("x")});
    const auto found = find(context.graph, pattern, last);
    if (!found) {
        return std::nullopt;
    }
    const Matcher matcher(context, *found);
    if (Verdict verdict = firstOf({matcher.obstacle(), matcher.requireOneDtype()})) {
        return matcher.refuse(std::move(*verdict));
    }
    Rewrite rewrite(context.graph);
    rewrite.run("aten::silu", {{"self", {found->tensor("x")}}}, matcher.resultType());
    return matcher.accept(std::move(rewrite));
}

} // namespace

Rule silu() {
    return {"silu", "Replaces x * sigmoid(x) with the one op", atEachOp(match)};
}

} // namespace fusescope::rules
