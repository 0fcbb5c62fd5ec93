// A graph, or a part of one, as a flat list of operator calls: what the replayer runs.
#pragma once

#include "graph/fusion/plan/stage.h"

#include <set>

namespace fusescope {

/// Tensors live in registers: the graph's own ids, and further ones past its end.
struct Instruction {
    Schema schema; ///< Arguments that it leaves out take their defaults.
    std::vector<Value> arguments;
    std::vector<std::pair<std::uint32_t, NodeId>>
        results;     ///< A place among the flattened returns, and its register.
    NodeId node;     ///< In the stage's graph; no id for a step of a rewrite.
    NodeId recorded; ///< The recording's op, if it is exactly that.
    bool folded = false;
    bool isView = false;
    bool random = false;

    [[nodiscard]] bool hasEffects() const;

    template <class Visit>
    void forEachOperand(const Visit& visit) const {
        for (const Value& argument : arguments) {
            argument.forEachTensor(visit);
        }
    }
};

struct Listing {
    struct Literal {
        TensorType type;
        std::shared_ptr<const Numbers> values;
    };

    std::vector<Instruction> instructions;
    std::map<NodeId, Literal> literals;
    std::vector<NodeId> sources; ///< The other registers that no instruction fills.
    std::set<NodeId> dirty;      ///< The sources that it changes.
    std::vector<NodeId> outputs;
    std::size_t registerCount = 0;
};

/// By the recording's node, where a tensor that no op made begins in another's memory.
using AliasOffsets = std::unordered_map<NodeId, std::int64_t>;

/// The whole pass. Throws Error for one that cannot be run again.
Listing listPass(const Stage& stage, const AliasOffsets& offsets);
/// A match's ops, and its rewrite. Both leave their results in the registers of the tensors replaced.
Listing listOps(const Stage& stage, const Match& match);
Listing listRewrite(const Stage& stage, const Match& match);

/// How the fused kernels of oneDNN are run.
enum class Backend : std::uint8_t {
    Fused,
    Control, ///< In oneDNN, with their sums and activations as separate ops.
    Savable, ///< Fused where torch.export can save that, and otherwise plain.
    Plain,   ///< As aten ops, which take any dtype and device.
};

bool usesOneDnn(const Listing& listing);
Listing lowered(Listing listing, Backend backend);

} // namespace fusescope
