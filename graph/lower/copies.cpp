#include "graph/lower/copies.h"

#include "graph/core/text.h"

#include <fmt/format.h>

namespace fusescope {

std::string removeCopies(Program& program, const Lowering& lowering) {
    if (!lowering.merges()) {
        return {};
    }
    const std::vector<std::vector<std::size_t>> readers = readersIn(program);
    const auto next = [&](const Call* call, std::initializer_list<OpKind> kinds) -> const Call* {
        if (call == nullptr || call->results.size() != 1) {
            return nullptr;
        }
        const std::vector<std::size_t>& places = readers[call->results.front().to.index()];
        const Call* reader = places.size() == 1 && places.front() < program.calls.size()
                                 ? &program.calls[places.front()]
                                 : nullptr;
        return reader != nullptr && std::ranges::count(kinds, reader->meaning().kind) > 0 &&
                       !reader->hasEffects()
                   ? reader
                   : nullptr;
    };
    std::set<const Call*> needless;
    for (Call& call : program.calls) {
        const Call* copy =
            call.meaning().kind == OpKind::Attention ? next(&call, {OpKind::Contiguous}) : nullptr;
        if (copy != nullptr && !copy->recorded &&
            next(next(copy, {OpKind::Transpose, OpKind::Permute}), {OpKind::Contiguous}) != nullptr) {
            call.results.front().to = copy->results.front().to;
            needless.insert(copy);
        }
    }
    std::erase_if(program.calls, [&](const Call& call) { return needless.contains(&call); });
    return needless.empty() ? ""
                            : fmt::format("Leaves the result of {} as it lies, for the copy that follows.",
                                          plural(needless.size(), "attention op"));
}

} // namespace fusescope
