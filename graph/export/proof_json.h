// What was measured, as JSON: for reports, and to keep beside a plan.
#pragma once

#include "graph/export/json_parts.h"
#include "graph/fusion/plan/proof.h"

namespace fusescope {

json::Json finiteOrNull(std::optional<double> value);
/// Null for no check.
json::Json checkJson(const Check* check);
Check checkFrom(const json::Json& json);

/// Adds what is known of the plan as a whole, or nulls without a proof.
void addWholeProof(json::Json& plan, const Proof* proof);
/// Without the candidates and the plan.
Proof wholeProofFrom(const json::Json& plan);

json::Json keptProofJson(const KeptProof& kept);
/// Throws std::invalid_argument if it is not what keptProofJson gives.
KeptProof keptProofFrom(const json::Json& json);

} // namespace fusescope
