// The rules that there are: one for each file in graph/fusion/rules.
#pragma once

#include "graph/fusion/match/rule.h"

namespace fusescope {

/// Every rule, in an order that follows from what they declare, and otherwise from their names.
const std::vector<Rule>& allRules();

/// The rules with these names, in the order of allRules(); all of them for no names. A name with a
/// minus before it is left out instead. Throws UsageError for a name that is unknown.
std::vector<Rule> rulesNamed(const std::vector<std::string>& names);

} // namespace fusescope
