// Turns the dispatcher's events into ops.
#pragma once

#include "recorder/capture/layer_stack.h"
#include "recorder/capture/operators.h"
#include "recorder/capture/packed_weights.h"
#include "recorder/capture/small_constants.h"
#include "recorder/capture/step_tracker.h"
#include "recorder/capture/tensor_tracker.h"
#include "recorder/capture/undo_log.h"

namespace fusescope {

/// An op between its two callbacks.
struct PendingOp {
    NodeId node; ///< No id for an op that is left out.
    const Operator* op = nullptr;
    Leak leak = Leak::None;
    Operands operands;
    std::vector<NodeId> collectives; ///< Those that ran inside it.
    bool multipliesShards = false;   ///< It has a formula for FLOPs, and a DTensor among its operands.
    bool cutsShards = false;         ///< And DTensor has cut a whole operand into shards inside it.
    std::uint64_t start = 0;
    int exceptions = 0;
    std::optional<InnerStorages> inner; ///< Only with lifetimes.
    // Only for a training step.
    Phase phase = Phase::Forward;
    Tie tie;
    std::size_t signature = 0;
};

class OpTracker {
public:
    /// The pointers may be null.
    OpTracker(FsrWriter& writer, LayerStack& layers, TensorTracker& tensors, StorageTracker& storages,
              UndoLog* undo, KeptPass* kept, StepTracker* step)
        : writer_(writer), layers_(layers), tensors_(tensors), storages_(storages), undo_(undo), kept_(kept),
          step_(step), constants_(writer), packed_(layers, tensors) {}

    PackedWeights& packedWeights() { return packed_; }

    /// True for an event that is no step of the pass: bookkeeping, or a part of making a literal.
    bool leavesOut(const Operator& op, Values inputs);
    /// `ifNew` is the origin of operands that were never seen. `outer` is set for a collective
    /// that runs inside another op.
    void begin(PendingOp& pending, Operator& op, Values inputs, SiteId site, Origin ifNew, PendingOp* outer);
    Outcome end(Values outputs, const PendingOp& pending);

    /// The op that autograd made the node with this sequence number for, on the pass's thread. Only with
    /// lifetimes.
    [[nodiscard]] NodeId makerOfNode(std::uint64_t number) const;

private:
    void noteForTraining(const PendingOp& pending, c10::ArrayRef<at::Tensor> results);
    void saveBeforeWrite(const Operand& operand);
    void linkToEarlier(NodeId op, bool isRandom, PendingOp* outer);
    void inferLayer(OpKind kind, Values inputs);
    void linkNumbers(NodeId node, const Operator& op, const std::vector<Value>& arguments);

    FsrWriter& writer_;
    LayerStack& layers_;
    TensorTracker& tensors_;
    StorageTracker& storages_;
    UndoLog* undo_;
    KeptPass* kept_;
    StepTracker* step_;
    SmallConstants constants_;
    PackedWeights packed_;
    std::vector<std::pair<std::uint64_t, NodeId>> makers_; ///< As in StepTracker.
    NodeId lastRandom_;
    std::vector<Value> spareArguments_; ///< Kept from op to op for its room.
    bool afterLiteral_ = false;
    std::unordered_map<double, NodeId> leakedNumbers_;
};

} // namespace fusescope
