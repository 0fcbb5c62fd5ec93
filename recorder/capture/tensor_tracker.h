// Knows which node each live tensor is, and which writes have reached its memory since.
#pragma once

#include "graph/core/fsr_writer.h"
#include "recorder/capture/declarations.h"
#include "recorder/capture/measurer.h"
#include "recorder/capture/storage_tracker.h"
#include "recorder/capture/type_cache.h"
#include "recorder/capture/weak_table.h"

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include <memory>

namespace fusescope {

struct KeptPass;
class UndoLog;

/// Holds weak pointers only. Strong ones would keep activations alive; bare addresses are reused at once.
class TensorTracker {
public:
    /// `undo` and `kept` may be null.
    TensorTracker(FsrWriter& writer, Host& host, Measures measures, UndoLog* undo, KeptPass* kept,
                  StorageTracker& storages, Declarations& declarations)
        : writer_(writer), host_(host), measurer_(writer, measures), undo_(undo), kept_(kept),
          storages_(storages), declarations_(declarations) {}

    /// Names a tensor of the model. It becomes a node when it is first read. The first name wins.
    void declare(const at::Tensor& tensor, Origin origin, std::string name, ModuleId owner);
    /// Says that a library has put the tensor in the place of this parameter. Its node stays what it is, and
    /// is marked when an op reads it.
    void standIn(const at::Tensor& tensor, const std::string& parameter);
    [[nodiscard]] bool knows(const at::Tensor& tensor);
    /// No id if it has no node yet.
    [[nodiscard]] NodeId nodeOf(const at::Tensor& tensor);
    /// The parameter that the tensor is or stands for, or null.
    [[nodiscard]] const Declared* parameterOf(const at::Tensor& tensor);

    /// Only a forward op's new operands are worth showing to the host, and comparing by address with every
    /// other storage.
    bool inForward = true;

    struct Ownership {
        ModuleId owner;
        const void* parameter = nullptr; ///< Null for a view of one.
    };
    [[nodiscard]] Ownership ownership(const at::Tensor& tensor);

    /// Finds the tensor's node. One that was never seen gets a node in `layer`, with origin `ifNew`.
    Operand read(const at::Tensor& tensor, NodeId layer, Origin ifNew);
    /// As read(), with the writes that the node lacks folded into a new node.
    NodeId settle(const at::Tensor& tensor, NodeId layer, Origin ifNew);
    /// Gives the tensor a node as an input, even if it shares memory with another.
    NodeId addInput(const at::Tensor& tensor, const std::string& name);

    /// Ends the op: makes nodes of its results, links it to the writes that it read, and logs its own.
    /// Returns the first node of its results, which have consecutive ids.
    NodeId finish(const FinishedOp& finished, const Operands& operands, c10::ArrayRef<at::Tensor> results);

    /// Frees the parts of dead sparse, quantized and nested tensors. Other threads may record meanwhile.
    void forgetComposites() {
        entries_.forgetComposites();
        storages_.forgetComposites();
    }

private:
    struct Entry {
        WeakTensor tensor;
        std::shared_ptr<Memory> memory;
        Version version;
        Version nextRead; ///< The result of a no-op on a declared tensor, which stands for it once.
        Declared* declared = nullptr;
        Declared* standsFor = nullptr;
        /// It is unread, and from outside, from `detach` or from a `to` that did nothing, as a new parameter
        /// is.
        bool mayStandIn = false;
        bool needsMark = false; ///< Its node does not say yet what it stands for.

        friend const WeakTensor& weakOf(const std::unique_ptr<Entry>& entry) { return entry->tensor; }
    };

    /// As innermost(), for as long as `tensor` lives.
    c10::MaybeOwned<at::Tensor> borrowInnermost(const at::Tensor& tensor);
    void track(OpResult& result, NodeId node, const Tensor& described, const FinishedOp& finished);
    Entry& entryOf(const at::Tensor& inner, bool isLasting = false);
    /// `inner` is the first part of `outer`.
    Entry& resolve(const at::Tensor& outer, const at::Tensor& inner, NodeId layer, Origin ifNew);
    void mark(Entry& entry, const at::Tensor& standIn);
    /// The model's other tensors that show the same entries.
    std::vector<Entry*> declaredTwinsOf(const at::Tensor& inner);
    void standInIfTwin(Entry& entry, const at::Tensor& inner);
    bool adoptTwin(Entry& entry, const at::Tensor& inner, NodeId layer);
    void found(Entry& entry, const at::Tensor& inner, NodeId layer, const Tensor& tensor);
    Tensor describe(const at::Tensor& tensor, const std::shared_ptr<Memory>& memory);
    void linkWriters(NodeId op, const Operands& operands);
    void logWrites(const FinishedOp& finished, const Operands& operands);
    void noteSource(NodeId node, const at::Tensor& inner, const Tensor& tensor);

    FsrWriter& writer_;
    Host& host_;
    Measurer measurer_;
    UndoLog* undo_;
    KeptPass* kept_;
    StorageTracker& storages_;
    Declarations& declarations_;
    TypeCache types_{writer_};
    /// An entry must not move: reading a subclass runs Python, and another thread may then add one.
    WeakTable<c10::TensorImpl, std::unique_ptr<Entry>> entries_;
};

} // namespace fusescope
