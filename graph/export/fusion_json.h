// The JSON of `fuse --json`, in which a worker also reports its proof.
#pragma once

#include "graph/core/files.h"
#include "graph/fusion/plan/proof.h"

namespace fusescope {

/// With a proof, its plan counts and `plan` does not.
void writeFusionsJson(Output& out, const Graph& recording, const Fusions& fusions, const Plan& plan,
                      const Proof* proof = nullptr);

/// Reads back what writeFusionsJson wrote of a proof.
Proof readProof(std::string_view text);

} // namespace fusescope
