// The replayer: runs a program through libtorch's dispatcher.
#pragma once

#include "graph/lower/program.h"
#include "recorder/capture/kept_pass.h"

namespace fusescope {

/// By node of a program's graph.
using Tensors = std::unordered_map<NodeId, at::Tensor>;

/// The tensors that are live.
class Registers {
public:
    explicit Registers(std::size_t count) : tensors_(count) {}

    at::Tensor& operator[](Register id) { return tensors_[id.index()]; }

private:
    std::vector<at::Tensor> tensors_;
};

/// Runs a region on its operands.
using GeneratedKernel = std::function<std::vector<at::Tensor>(const std::vector<at::Tensor>&)>;
/// Makes that for a call with a body, and operands such as these.
using Generator = std::function<GeneratedKernel(const Call&, const std::vector<at::Tensor>&)>;

struct ReplayOptions {
    bool inFloat64 = false;
    /// Turns gradients on where the pass had them on. Some ops then take another kernel.
    bool gradients = false;
    Generator generate;        ///< Asked when each call that needs it first runs.
    bool namesFailures = true; ///< Otherwise what an op throws passes as it is.
};

/// A program with its operators looked up, its sources bound and its setup run.
class Executable {
public:
    using Hook = std::function<void(const Call&, Registers&)>;

    /// It never changes `sources`, which holds a tensor for each of the program's.
    Executable(Program program, const Tensors& sources, const KeptPass& kept,
               const ReplayOptions& options = {});
    Executable(Executable&&) noexcept;
    ~Executable();

    /// Copies what the program will write to.
    [[nodiscard]] Registers start() const;
    /// Frees each tensor after its last use, and leaves the random state as it was. The hooks are called
    /// around each call, while its operands are live. Throws what an op throws. An output that is not wanted
    /// is undefined.
    // NOLINTNEXTLINE(modernize-use-nodiscard): it is also run for its hooks alone.
    std::vector<at::Tensor> run(Registers registers, const Hook& before = {}, const Hook& after = {}) const;
    [[nodiscard]] std::vector<at::Tensor> run() const { return run(start()); }

    [[nodiscard]] const Program& program() const { return program_; }

private:
    struct BoundCall;

    [[nodiscard]] BoundCall bind(const Call& call) const;
    void runSetup();
    void planFrees();
    void execute(const BoundCall& bound, Registers& registers) const;
    void executeGenerated(const BoundCall& bound, Registers& registers) const;

    Program program_;
    const KeptPass& kept_;
    ReplayOptions options_;
    Registers initial_;
    std::vector<BoundCall> calls_;
};

/// The kept tensor for each source of a whole pass's program.
Tensors sourcesFor(const Program& program, const KeptPass& kept);

/// Copies tensors so that those on one storage are on one new storage.
class Copier {
public:
    at::Tensor operator()(const at::Tensor& tensor);

private:
    std::unordered_map<const c10::StorageImpl*, std::pair<c10::Storage, c10::Storage>>
        copies_; ///< Old and new.
};

} // namespace fusescope
