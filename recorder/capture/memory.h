// What the recorder knows of one storage, and of the tensors on it that an op receives and returns.
#pragma once

#include "recorder/capture/lifetime_tracker.h"
#include "recorder/capture/write_log.h"

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include <memory>

namespace fusescope {

/// What a tensor's value is in the graph: a node, plus the writes that came after it.
struct Version {
    NodeId node;
    std::uint32_t writesSeen = 0; ///< The node accounts for this many of its storage's first writes.
    ModuleId owner;               ///< Set for a module's own tensors, and for views of them.
};

/// What has flowed into a storage.
struct Lineage {
    bool fromInput = false;
    bool learned = false;   ///< From a parameter.
    bool quantized = false; ///< From a quantizer, by elementwise ops alone.
    bool unfilled = false;  ///< Some of it may hold nothing, since `empty` made it.

    void include(const Lineage& other) {
        fromInput = fromInput || other.fromInput;
        learned = learned || other.learned;
        quantized = quantized || other.quantized;
    }
};

/// A forward op, with what the backward ops that belong to it take from it.
struct Tie {
    NodeId op;
    NodeId layer;
    SiteId site;
};

/// The history of one storage.
struct Memory {
    struct Occupant {
        Footprint footprint;
        TypeId type;
        Version version;
    };

    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    StorageId id;
    bool predatesPass = false;
    bool wasEmpty = false; ///< When the pass began, so there is nothing to put back.
    Lineage lineage;
    c10::SmallVector<Occupant, 1> founders; ///< The tensors that brought values into it without a write.
    c10::SmallVector<Occupant, 1> recent;   ///< Its latest tensors, to recognise `y.data` as `y`.
    WriteLog writes;
    NodeId lastWriter;
    std::uint64_t filledBytes = 0; ///< While it is unfilled.

    // Only with lifetimes.
    Use use = Use::Temporary;
    NodeId hiddenMaker; ///< The op that made it, and did not return it.
    // Only for a training step.
    Tie tie;                 ///< A leaf's first reader, or the forward op of the backward op that made it.
    bool isTieSpent = false; ///< The leaf has had its gradient, so its next reader takes the tie over.
    bool isTieWeak =
        false; ///< That reader had gradients off, as in validating, so the next with them on does.
    bool followsGradient = false;
    StorageId repeats; ///< The storage of the forward pass that it was recomputed in the place of.

    void remember(Occupant occupant);
    /// For a write that sets every entry of `written`, before it is logged.
    void noteFilling(const at::Tensor& written, const Footprint& footprint);

    friend const WeakStorage& weakOf(const std::shared_ptr<Memory>& memory) { return memory->storage; }
};

/// One tensor as an op receives it.
struct Operand {
    Version version;
    std::shared_ptr<Memory> memory;  ///< Null for a tensor without a storage.
    NodeId layer;                    ///< Of its reader.
    std::optional<Footprint> unseen; ///< Its bytes, if the memory has had writes that its node does not show.
    at::Tensor tensor;
    bool isWritten = false;
    bool isShapeOnly = false; ///< The op does not look at its values.
    bool isShard = false;     ///< It is this rank's part of a DTensor.

    /// Whether any of those writes reaches it.
    [[nodiscard]] bool hasUnseenWrites() const {
        return unseen && !memory->writes.writersOf(*unseen, version.writesSeen).empty();
    }
};

using Operands = c10::SmallVector<Operand, 5>;

/// One tensor as an op returns it.
struct OpResult {
    c10::MaybeOwned<at::Tensor> inner;
    std::shared_ptr<Memory> memory;
    const Operand* source; ///< The operand that has that memory, preferring one that is written.

    [[nodiscard]] bool isView() const { return source != nullptr && !source->isWritten; }
};

struct FinishedOp {
    NodeId op;
    const OpMeaning& meaning;
    Outcome outcome = Outcome::Returned;
    std::uint64_t duration = 0;
    bool restrides = false;
    Lineage lineage;
};

/// Of an op's results.
Lineage lineageOf(const OpMeaning& meaning, const Operands& operands);

} // namespace fusescope
