#include "recorder/capture/processor.h"

#include "graph/ops/op.h"
#include "recorder/capture/readings.h"

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>

namespace fusescope {

const std::string& lackingKernels() {
    static const std::string lacking = []() -> std::string {
        const Callee query(OpKind::OneDnnHasBfloat16);
        const auto op = c10::Dispatcher::singleton().findSchema({query.name, query.overload});
        if (!at::hasMKLDNN() || !op) {
            return "oneDNN float32\noneDNN bfloat16";
        }
        const Unseen unseen;
        std::vector<c10::IValue> stack;
        op->callBoxed(stack);
        return stack.front().toBool() ? "" : "oneDNN bfloat16";
    }();
    return lacking;
}

} // namespace fusescope
