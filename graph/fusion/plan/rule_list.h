// The rules that there are: one for each file in graph/fusion/rules.
#pragma once

#include "graph/fusion/match/rule.h"

namespace fusescope {

/// What stands in the place of a rule's name for a group: in reports, in plan files and in --rules.
constexpr std::string_view groupLabel = "group";

/// Every rule, in an order that follows from what they declare, and otherwise from their names.
const std::vector<Rule>& allRules();

/// A line on what the rule with this name does, or on what a group is.
std::string_view summaryOf(std::string_view rule);

/// The rules with these names, in the order of allRules(); all of them for no names. A name with a
/// minus before it is left out instead. Throws UsageError for a name that is unknown.
std::vector<Rule> rulesNamed(const std::vector<std::string>& names);
/// The shortest way back: what rulesNamed needs in order to give the rules called `names`, and no others.
std::vector<std::string> filterFor(const std::vector<std::string>& names);

} // namespace fusescope
