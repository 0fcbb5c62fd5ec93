// Knows which node each live tensor is, and which writes have reached its memory since.
#pragma once

#include "graph/core/fsr_writer.h"
#include "recorder/capture/host.h"
#include "recorder/capture/measurer.h"
#include "recorder/capture/memory.h"
#include "recorder/capture/type_cache.h"
#include "recorder/capture/weak_table.h"

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include <deque>
#include <map>
#include <memory>
#include <unordered_map>

namespace fusescope {

struct KeptPass;

using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

/// Holds weak pointers only. Strong ones would keep activations alive; bare addresses are reused at once.
class TensorTracker {
public:
    /// `kept` and `lifetimes` may be null.
    TensorTracker(FsrWriter& writer, Host& host, Measures measures, KeptPass* kept,
                  LifetimeTracker* lifetimes)
        : writer_(writer), host_(host), measurer_(writer, measures), kept_(kept), lifetimes_(lifetimes) {}

    /// Names a tensor of the model. It becomes a node when it is first read. The first name wins.
    void declare(const at::Tensor& tensor, Origin origin, std::string name, ModuleId owner);
    [[nodiscard]] bool knows(const at::Tensor& tensor);
    /// No id if it has no node yet.
    [[nodiscard]] NodeId nodeOf(const at::Tensor& tensor);
    /// The entries of the declared parameters that no op has read.
    [[nodiscard]] std::int64_t unreadParameters() const;

    /// The declared ones that are alive, by name.
    [[nodiscard]] std::map<std::string, at::Tensor> parameters() const;

    /// Null for a tensor without a storage.
    std::shared_ptr<Memory> memoryFor(const at::Tensor& tensor) { return memoryOf(innermost(tensor), true); }
    /// Its own or, for a sparse tensor, those of its indices and values.
    c10::SmallVector<std::shared_ptr<Memory>, 3> memoriesFor(const at::Tensor& tensor);
    /// These three do nothing without lifetimes. A storage keeps the first use that it is given, unless
    /// a saved one becomes part of a gradient, as the indices of a sparse embedding do.
    void setUse(Memory& memory, Use use, NodeId saver = {});
    void setUse(const at::Tensor& tensor, Use use, NodeId saver = {});
    /// Call once the op has finished.
    void noteInside(NodeId op, const InnerStorages& inner, std::uint64_t scratch);
    [[nodiscard]] bool tracksLifetimes() const { return lifetimes_ != nullptr; }
    /// Only a forward op's new operands are worth comparing by address with every other storage.
    bool looksForAliases = true;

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
        memories_.forgetComposites();
    }

    /// The tensor that holds the data of one that vmap, grad or a subclass has wrapped.
    at::Tensor innermost(const at::Tensor& tensor);

private:
    /// One of the model's own tensors.
    struct Declared {
        std::string name;
        Origin origin;
        ModuleId owner;
        const c10::TensorImpl* tensor;
        const c10::StorageImpl* storage;
    };
    struct Entry {
        WeakTensor tensor;
        std::shared_ptr<Memory> memory;
        Version version;
        Version nextRead; ///< The result of a no-op on a declared tensor, which stands for it once.
        const Declared* declared = nullptr;

        friend const WeakTensor& weakOf(const std::unique_ptr<Entry>& entry) { return entry->tensor; }
    };

    /// As innermost(), for as long as `tensor` lives.
    c10::MaybeOwned<at::Tensor> borrowInnermost(const at::Tensor& tensor);
    void track(OpResult& result, NodeId node, const Tensor& described, const FinishedOp& finished);
    Entry& entryOf(const at::Tensor& inner);
    std::shared_ptr<Memory> memoryOf(const at::Tensor& inner, bool predatesPass);
    std::shared_ptr<Memory> memoryOf(WeakStorage storage, bool predatesPass);
    /// `isTrained` is for a subclass that requires a gradient, which the tensor inside it does not show.
    Entry& resolve(const at::Tensor& inner, NodeId layer, Origin ifNew, bool isTrained = false);
    bool adoptTwin(Entry& entry, const at::Tensor& inner, NodeId layer);
    [[nodiscard]] std::vector<NodeId> sourcesAtSameAddress(const Memory& memory) const;
    void found(Entry& entry, const at::Tensor& inner, NodeId layer, const Tensor& tensor);
    Tensor describe(const at::Tensor& tensor, const std::shared_ptr<Memory>& memory);
    void linkWriters(NodeId op, const Operands& operands);
    void logWrites(const FinishedOp& finished, const Operands& operands);
    void noteSource(NodeId node, const at::Tensor& inner, const Tensor& tensor);

    FsrWriter& writer_;
    Host& host_;
    Measurer measurer_;
    KeptPass* kept_;
    LifetimeTracker* lifetimes_;
    TypeCache types_{writer_};
    /// An entry must not move: reading a subclass runs Python, and another thread may then add one.
    WeakTable<c10::TensorImpl, std::unique_ptr<Entry>> entries_;
    WeakTable<c10::StorageImpl, std::shared_ptr<Memory>> memories_;
    std::deque<Declared> declared_;
    /// The first of those, by their storage. Few passes need it, so it catches up when one does.
    std::unordered_multimap<const c10::StorageImpl*, const c10::TensorImpl*> declaredIn_;
    std::size_t storageCount_ = 0;
};

} // namespace fusescope
