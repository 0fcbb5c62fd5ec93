// Tells the phases of a training step apart, and ties each backward op to its forward op.
#pragma once

#include "recorder/capture/gradients.h"

#include <atomic>

namespace fusescope {

class StepTracker {
public:
    /// The running of one node of autograd's graph, with its hooks.
    struct Scope {
        Tie tie;
        bool hasGradients = false; ///< They were on when it began: `create_graph=True`.
        at::Tensor leaf;           ///< The one whose gradient it accumulates.
        NodeId lastRepeated;       ///< The forward op that was last recomputed in it.
        int modules = 0;           ///< How many calls of modules it is inside.
        bool isStepping = false;   ///< One of its hooks is in an optimizer's step.
        Scope* outer = nullptr;
    };

    /// With `undoes`, each leaf starts without a gradient, and finish() gives it the one that it had.
    StepTracker(StorageTracker& storages, Gradients& gradients, bool undoes);

    /// This thread's innermost, or null.
    static Scope*& scope();
    /// Also true in the callbacks at the end of a backward pass, which are in no scope.
    static bool inBackward();

    /// Call before each event of RecordFunction.
    void meetThread();
    /// Whether autograd made this node of its graph before the pass. Each thread numbers its own.
    [[nodiscard]] bool isOlder(std::uint64_t thread, std::uint64_t number) const;

    void enter(Scope& entered);
    void leave(const Scope& left);
    void setStepping(bool isStepping);

    /// As far as that can be told before its operands are known.
    [[nodiscard]] Phase phaseNow(bool isInsideCall) const;
    /// Settles an op's phase. For a backward or a recomputed op, returns its forward op.
    Tie place(Op& op, OpKind kind, const Operands& operands, bool isInsideCall);
    /// `tie` is the op itself, if it is a forward op.
    void afterOp(Phase phase, const Tie& tie, std::size_t signature, const Operands& operands,
                 c10::ArrayRef<at::Tensor> results);
    /// Equal for a forward op and its repetition.
    static std::size_t signatureOf(const Op& op, const Operands& operands);
    void finish();

    /// Of the op at hand: see Host::isInStepMethod.
    bool isInStepMethod = false;

private:
    struct Forward {
        Tie tie;
        c10::SmallVector<StorageId, 1> results;
    };

    [[nodiscard]] const Forward* repeatedBy(const Op& op, const Operands& operands,
                                            const Scope& within) const;
    [[nodiscard]] Phase phaseOutsideCalls(const Operands& operands);
    [[nodiscard]] Tie tieOfSeed(const Op& op, OpKind kind, const Operands& operands) const;
    void noteSavedParts(const at::Tensor& sparse, NodeId saver);
    [[nodiscard]] Tie tieOfNode(std::uint64_t thread, std::uint64_t number) const;

    StorageTracker& storages_;
    Gradients& gradients_;
    bool undoes_;
    bool followsBackward_ = false; ///< One has run since the model last did.
    /// The thread that is in a backward pass, or 0. The callback that clears it may outlive this.
    std::shared_ptr<std::atomic<std::uint64_t>> backwardThread_ =
        std::make_shared<std::atomic<std::uint64_t>>();
    /// By thread, each op that autograd made nodes for, with the first sequence number after them.
    std::unordered_map<std::uint64_t, std::vector<std::pair<std::uint64_t, Tie>>> makers_;
    std::unordered_map<std::size_t, std::vector<Forward>> bySignature_;
    /// Leaves, with the gradients that they had. A reentrant checkpoint makes some that must die with its
    /// block.
    std::unordered_map<const c10::TensorImpl*, std::pair<WeakTensor, at::Tensor>> had_;
    std::vector<std::weak_ptr<Memory>> seenInStep_;
    Tie last_;
};

} // namespace fusescope
