// Fusions and their proof in words, for the terminal and the window alike.
#pragma once

#include "graph/fusion/plan/advice.h"

namespace fusescope {

/// A candidate's ops by their layers: "layer1.0: conv1, bn1".
/// More than `mostParts` are given as a count.
std::string placeText(const Graph& graph, const Candidate& candidate, std::size_t mostParts = 10);

/// "1.12× (quartiles 1.09–1.15)", with the control if there is one. The first may be "no measurable gain".
std::string timingText(const Timing& timing);
/// "1.48× faster, 139 ms to 94 ms".
std::string answerText(const Timing& timing);
/// "error 4e-07, in float64 2e-15".
std::string errorsText(const Check& check);
/// One sentence on the plan as a whole.
std::string verdictText(const Proof& proof);
/// "[-4, 3.97] → [-2, 1.98]", or an empty string.
std::string rangesText(const Claim& claim);

/// A sentence if the search was stopped before it settled, or an empty string.
std::string unsettledText(const Fusions& fusions);

/// A table by rule, then the blocked candidates with their reasons, and what a proof found.
std::string fusionsText(const Graph& graph, const Fusions& fusions, const Plan& plan,
                        const Proof* proof = nullptr);

/// The plan's edits, the most valuable first, or an empty string.
std::string adviceText(const Graph& graph, const Fusions& fusions, const Plan& plan, const Proof* proof);

/// "gpt.py:45-47, 4 times".
std::string placeText(const Advice& advice);
/// A sentence, which says whether the gain was measured or estimated.
std::string gainText(const Advice& advice);
/// Counts the plan's fusions that can run, and that none of `all` gives. Empty if there are none.
std::string withoutEditText(const Fusions& fusions, const Plan& plan, const std::vector<Advice>& all);

} // namespace fusescope
