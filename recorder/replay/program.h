// The replayer: runs a listing through libtorch's dispatcher.
#pragma once

#include "graph/fusion/plan/listing.h"
#include "recorder/capture/kept_pass.h"

namespace fusescope {

using Tensors = std::unordered_map<NodeId, at::Tensor>;

/// The tensors that are live, by register.
class Registers {
public:
    at::Tensor& operator[](NodeId name) { return tensors_[places_->at(name)]; }

private:
    friend class Program;
    const std::unordered_map<NodeId, std::size_t>* places_ = nullptr;
    std::vector<at::Tensor> tensors_;
};

struct ReplayOptions {
    bool inFloat64 = false;
    /// Does the folded arithmetic once, as the program is made, and leaves out what only that needed.
    bool foldAhead = false;
    /// Turns gradients on where the pass had them on. Some ops then take another kernel.
    bool gradients = false;
};

class Program {
public:
    using Hook = std::function<void(const Instruction&, Registers&)>;

    /// It never changes `sources`, which holds a tensor for each of the listing's.
    Program(Listing listing, const Tensors& sources, const KeptPass& kept, const ReplayOptions& options = {});
    Program(Program&&) noexcept;
    ~Program();

    /// Copies what the program will write to.
    [[nodiscard]] Registers start() const;
    /// Frees each tensor after its last use, and leaves the random state as it was. The hooks are called
    /// around each instruction, while its operands are live. Throws what an op throws.
    std::vector<at::Tensor> run(Registers registers, const Hook& before = {}, const Hook& after = {}) const;
    std::vector<at::Tensor> run() const {
        return run(start());
    } // NOLINT(modernize-use-nodiscard): also timed.

    /// The instructions that run() runs.
    [[nodiscard]] std::vector<const Instruction*> instructions() const;
    [[nodiscard]] const Listing& listing() const { return listing_; }

private:
    struct Call;

    std::size_t place(NodeId name);
    Call compile(const Instruction& instruction);
    void foldAhead();
    void planFrees();
    void execute(const Call& call, std::vector<at::Tensor>& tensors) const;

    Listing listing_;
    const KeptPass& kept_;
    ReplayOptions options_;
    std::unordered_map<NodeId, std::size_t> places_;
    std::vector<at::Tensor> initial_;
    std::vector<Call> calls_;
};

/// Copies tensors so that those on one storage are on one new storage.
class Copier {
public:
    at::Tensor operator()(const at::Tensor& tensor);

private:
    std::unordered_map<const c10::StorageImpl*, std::pair<c10::Storage, c10::Storage>>
        copies_; ///< Old and new.
};

} // namespace fusescope
