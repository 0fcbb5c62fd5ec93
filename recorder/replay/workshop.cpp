#include "recorder/replay/workshop.h"

#include "graph/core/text.h"
#include "recorder/capture/tensor_facts.h"

#include <fmt/format.h>

namespace fusescope {

Generator Workshop::generator() {
    return [this](const Call& call, const std::vector<at::Tensor>& operands) {
        latest_ = generate_(*call.body, operands);
        if (!latest_.failure.empty()) {
            failedWork_.insert(call.work);
        }
        return latest_.run;
    };
}

std::string Workshop::make(const Program& program, const Tensors& sources, const KeptPass& kept) {
    latest_ = {.failure = "a kernel would draw other random numbers, or hide a value that Python reads"};
    const bool isCast = std::ranges::any_of(program.calls, [&](const Call& call) {
        return call.body && std::ranges::any_of(call.body->calls, [&](const Call& inner) {
                   return kept.autocast.contains(inner.recorded);
               });
    });
    try {
        if (isCast) {
            latest_.failure = "the ops run under autocast";
        } else {
            static_cast<void>(Executable(program, sources, kept, {.generate = generator()}).run());
        }
    } catch (const std::exception& problem) {
        latest_.failure = briefly(problem);
    }
    if (!latest_.failure.empty()) {
        ++failures_[latest_.failure];
        return {};
    }
    codes_[latest_.name] = latest_.code;
    return latest_.name;
}

void Workshop::report(Proof& proof) const {
    proof.kernels = codes_;
    for (const auto& [reason, count] : failures_) {
        proof.lowering.push_back(
            {"no kernel", fmt::format("No kernel was made for {}: {}.", plural(count, "candidate"), reason)});
    }
}

} // namespace fusescope
