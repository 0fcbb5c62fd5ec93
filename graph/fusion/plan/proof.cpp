#include "graph/fusion/plan/proof.h"

#include "graph/core/error.h"
#include "graph/core/text.h"

#include <algorithm>
#include <format>

namespace fusescope {

bool Proof::passed() const {
    return whole.passed &&
           std::ranges::all_of(candidates, [](const auto& entry) { return entry.second.passed; });
}

const Check* Proof::checkOf(const Candidate& candidate) const {
    const auto found = candidates.find(candidate.key);
    return found != candidates.end() ? &found->second : nullptr;
}

void requireGeneral(const Graph& recording) {
    const Context context(recording);
    for (const NodeId op : recording.ops()) {
        const Leak leak = recording.op(op).leak;
        const NodeId decider = shapeDecider(recording, op);
        const char* fault = nullptr;
        if (leak != Leak::None && context.constants.dependsOnInput(op)) {
            fault = leak == Leak::Branch ? "branched on its input's values"
                                         : "took values of its input out of torch";
        } else if (decider && context.constants.dependsOnInput(decider)) {
            fault = "took a shape from its input's values";
        }
        if (fault != nullptr) {
            throw Error(
                std::format("The fused model would be wrong for other inputs: the pass {}, through {}.",
                            fault, mention(recording, op)),
                "Write that step with tensor ops, such as torch.where, or fuse the parts before and after "
                "it.");
        }
    }
}

} // namespace fusescope
