// A verified program with its tensors: all that Python needs in order to translate it into a module.
#pragma once

#include "recorder/replay/prover.h"

#include <map>

namespace fusescope {

struct Delivery {
    Program program;             ///< In ops that torch.export takes.
    std::optional<Program> fast; ///< What a module runs in its place, on the same constants.
    /// What its calls read, other than inputs and each other's results. Those that they write to are copies.
    std::map<Register, at::Tensor> constants;
    /// The tensors that those are copies of.
    std::map<Register, at::Tensor> copiedFrom;
    /// What its setup reads.
    std::map<Register, at::Tensor> foldedFrom;
    /// By the recording's node, the model's tensors whose values are in the calls as numbers, or chose their
    /// path.
    std::map<RecordedId, at::Tensor> baked;
    std::vector<at::Tensor>
        outputs; ///< What it gives on the recorded inputs. Undefined where one is not wanted.
    double tolerance = 0;
    bool draws = false;                             ///< It has a random call.
    std::map<std::string, at::Tensor> randomStates; ///< By device, before its first random call there.
};

Delivery deliver(const Proved& proved, const Graph& recording, const KeptPass& kept,
                 const ProofSetting& setting);

} // namespace fusescope
