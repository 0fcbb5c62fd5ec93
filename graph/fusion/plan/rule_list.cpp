#include "graph/fusion/plan/rule_list.h"

#include "graph/core/error.h"
#include "graph/core/text.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {
namespace {

bool precedes(const Rule& first, const Rule& second) {
    return first.phase < second.phase || std::ranges::count(second.after, first.name) > 0 ||
           std::ranges::count(first.before, second.name) > 0;
}

std::vector<Rule> inOrder(std::vector<Rule> waiting) {
    std::ranges::sort(waiting, {}, &Rule::name);
    std::vector<Rule> ordered;
    while (!waiting.empty()) {
        const auto ready = std::ranges::find_if(waiting, [&](const Rule& rule) {
            return std::ranges::none_of(waiting, [&](const Rule& other) { return precedes(other, rule); });
        });
        if (ready == waiting.end()) {
            throw std::logic_error(fmt::format("the rule {} waits for itself", waiting.front().name));
        }
        ordered.push_back(*ready);
        waiting.erase(ready);
    }
    return ordered;
}

} // namespace

// The build defines FUSESCOPE_RULES as FUSESCOPE_RULE(NAME) for each file NAME.cpp among the rules.
#define FUSESCOPE_RULE(file)                                                                                 \
    namespace rules::file {                                                                                  \
    Rule rule();                                                                                             \
    }
FUSESCOPE_RULES
#undef FUSESCOPE_RULE

const std::vector<Rule>& allRules() {
#define FUSESCOPE_RULE(file) rules::file::rule(),
    static const std::vector<Rule> all = inOrder({FUSESCOPE_RULES});
#undef FUSESCOPE_RULE
    return all;
}

std::string_view summaryOf(std::string_view rule) {
    const auto found = std::ranges::find(allRules(), rule, &Rule::name);
    return found != allRules().end() ? found->summary : "Makes one op of any that you pick";
}

std::vector<Rule> rulesNamed(const std::vector<std::string>& names) {
    const bool onlyLeavesOut =
        std::ranges::all_of(names, [](const std::string& name) { return name.starts_with('-'); });
    std::vector<std::string> known;
    std::vector<Rule> chosen;
    for (const Rule& rule : allRules()) {
        const std::string& name = known.emplace_back(rule.name);
        if ((onlyLeavesOut || std::ranges::count(names, name) > 0) &&
            std::ranges::count(names, "-" + name) == 0) {
            chosen.push_back(rule);
        }
    }
    known.emplace_back(groupLabel);
    for (const std::string& given : names) {
        const std::string name = given.substr(given.starts_with('-') ? 1 : 0);
        if (std::ranges::count(known, name) == 0) {
            throw UsageError(fmt::format("There is no rule called '{}'.", name),
                             fmt::format("The rules are: {}.", join(known, ", ")));
        }
    }
    return chosen;
}

std::vector<std::string> filterFor(const std::vector<std::string>& names) {
    if (names.empty()) {
        return {std::string(groupLabel)};
    }
    return names.size() == allRules().size() ? std::vector<std::string>() : names;
}

} // namespace fusescope
