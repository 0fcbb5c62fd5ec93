// Has kernels generated for a proof, and keeps account of what came of each.
#pragma once

#include "graph/fusion/plan/proof.h"
#include "recorder/replay/executable.h"

namespace fusescope {

/// What a code generator made of a region.
struct Generated {
    GeneratedKernel run; ///< Even if it failed: then it runs the region's ops.
    std::string name;
    std::string code;
    std::string failure; ///< Why there is no kernel.
};

using CodeGenerator = std::function<Generated(const Body& region, const std::vector<at::Tensor>& operands)>;

class Workshop {
public:
    explicit Workshop(CodeGenerator generate) : generate_(std::move(generate)) {}

    /// For an Executable, which must not outlive this.
    Generator generator();
    /// The name of the kernel for a candidate's lowered program, or an empty string if there can be none.
    std::string make(const Program& program, const Tensors& sources, const KeptPass& kept);
    /// The `work` of each region that has no kernel.
    [[nodiscard]] const std::set<std::string>& failedWork() const { return failedWork_; }
    /// Adds the code of the candidates' kernels, and why others have none.
    void report(Proof& proof) const;

private:
    CodeGenerator generate_;
    Generated latest_;
    std::set<std::string> failedWork_;
    std::map<std::string, std::string> codes_;
    std::map<std::string, std::size_t> failures_; ///< By reason, how many candidates.
};

} // namespace fusescope
