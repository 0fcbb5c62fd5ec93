#include "graph/fusion/rule.h"

#include "graph/core/error.h"
#include "graph/core/text.h"
#include "graph/fusion/rules/rules.h"

#include <algorithm>
#include <format>

namespace fusescope {
namespace {

std::vector<Rule> inOrder(std::vector<Rule> waiting) {
    std::vector<Rule> ordered;
    const auto isWaiting = [&](std::string_view name) {
        return std::ranges::count(waiting, name, &Rule::name) > 0;
    };
    while (!waiting.empty()) {
        const auto ready = std::ranges::find_if(
            waiting, [&](const Rule& rule) { return std::ranges::none_of(rule.after, isWaiting); });
        if (ready == waiting.end()) {
            throw std::logic_error(std::format("the rule {} waits for itself", waiting.front().name));
        }
        ordered.push_back(*ready);
        waiting.erase(ready);
    }
    return ordered;
}

} // namespace

const std::vector<Rule>& allRules() {
    static const std::vector<Rule> all = inOrder(
        {rules::padConv(), rules::convBn(), rules::linearBn(), rules::gelu(), rules::silu(),
         rules::layerNorm(), rules::rmsNorm(), rules::attention(), rules::affineFold(), rules::convAct()});
    return all;
}

std::vector<Rule> rulesNamed(const std::vector<std::string>& names) {
    std::vector<std::string> known;
    std::vector<Rule> chosen;
    for (const Rule& rule : allRules()) {
        known.emplace_back(rule.name);
        if (names.empty() || std::ranges::count(names, rule.name) > 0) {
            chosen.push_back(rule);
        }
    }
    for (const std::string& name : names) {
        if (std::ranges::count(known, name) == 0) {
            throw UsageError(std::format("There is no rule called '{}'.", name),
                             std::format("The rules are: {}.", join(known, ", ")));
        }
    }
    return chosen;
}

} // namespace fusescope
