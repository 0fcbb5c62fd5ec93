// gelu: recognises GELU written out, in its tanh form or its erf form.
#include "graph/core/node_text.h"
#include "graph/fusion/match/matcher.h"
#include "graph/fusion/match/monomial.h"

#include <cmath>
#include <fmt/format.h>
#include <numbers>

namespace fusescope::rules::gelu {
namespace {

Pattern written() {
    using namespace patterns;
    const Pattern x = tensor("x");
    const Pattern cube = either({op(OpKind::Pow, {x, number("power")}), op(OpKind::Mul, {x, x}) * x});
    const Pattern cubic = either({scaled(cube, "cubic"), scaled(x, "cubic") * x * x});
    const Pattern quadratic = either({scaled(x, "cubic") * x, scaled(op(OpKind::Mul, {x, x}), "cubic")});
    const Pattern inner =
        either({scaled(x + cubic, "slope"), scaled(x, "slope") * (quadratic + number("one"))});
    const Pattern gate =
        either({op(OpKind::Tanh, {inner}), op(OpKind::Erf, {scaled(x, "erf slope")})}) + number("one");
    return either({scaled(x, "half") * gate, x * scaled(gate, "half"), scaled(x * gate, "half")});
}

std::optional<Match> match(const Context& context, NodeId last) {
    static const Pattern pattern = written();
    const auto found = find(context.graph, pattern, last);
    if (!found) {
        return std::nullopt;
    }
    const Matcher matcher(context, *found);
    const std::map<std::string_view, double> expected{{"half", 0.5},
                                                      {"one", 1},
                                                      {"power", 3},
                                                      {"cubic", 0.044715},
                                                      {"slope", std::sqrt(2 / std::numbers::pi)},
                                                      {"erf slope", 1 / std::numbers::sqrt2}};
    double slack = 0;
    for (const auto& [name, number] : found->numbers) {
        slack += std::abs((number / expected.at(name)) - 1);
        if (const double wanted = expected.at(name); !isAbout(number, wanted)) {
            return matcher.refuse(
                {fmt::format("the expression that ends with {} has {:.7g} where GELU has {:.7g}",
                             mention(context.graph, last), number, wanted),
                 last});
        }
    }
    if (auto refusal = firstRefusal({matcher.obstacle(), matcher.requireFixedNumbers(found->withNumbers),
                                     matcher.requireOneDtype()})) {
        return matcher.refuse(std::move(*refusal));
    }
    Rewrite rewrite(context.graph);
    const std::string form = found->numbers.contains("slope") ? "tanh" : "none";
    rewrite.run(OpKind::Gelu, {{"self", {found->tensor("x")}}, {"approximate", {form}}},
                matcher.resultType());
    Match accepted = matcher.accept(std::move(rewrite));
    accepted.claim.slack = slack;
    return accepted;
}

} // namespace

Rule rule() {
    return {.name = "gelu",
            .summary = "Replaces GELU written out with the one op",
            .find = atEachOp(match),
            .after = {"conv-bn"},
            .isOneFunction = true};
}

} // namespace fusescope::rules::gelu
