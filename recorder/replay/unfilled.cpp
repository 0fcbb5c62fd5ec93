#include "recorder/replay/unfilled.h"

#include "recorder/replay/comparison.h"

#include <algorithm>

namespace fusescope {
namespace {

bool allocates(const Call& call) {
    return call.meaning().has(Trait::Allocates) && !call.results.empty();
}

/// The numbers are finite, since a mask may multiply them by 0, and integers are valid indices.
void fillWithEither(const at::Tensor& tensor, bool isHigh) {
    if (tensor.layout() != c10::kStrided || tensor.is_quantized()) {
        return;
    }
    if (tensor.itemsize() == 1) { // Some of these types have no `fill_`.
        tensor.view(c10::kByte).fill_(isHigh ? 1 : 0);
    } else if (tensor.is_floating_point()) {
        tensor.fill_(isHigh ? 100 : -200);
    } else if (!c10::isBitsType(tensor.scalar_type())) {
        tensor.fill_(isHigh ? 1 : 0);
    }
}

/// Its outputs and what it writes to, if the allocations up to the op `last` hold one value, and the rest
/// another.
std::vector<at::Tensor> effectsOf(const Executable& pass, RecordedId last) {
    Registers start = pass.start();
    std::vector<at::Tensor> effects;
    std::ranges::transform(pass.program().dirty, std::back_inserter(effects),
                           [&](Register id) { return start[id]; });
    const auto fill = [&](const Call& call, Registers& registers) {
        if (allocates(call)) {
            fillWithEither(registers[call.results.front().to], last && call.recorded <= last);
        }
    };
    std::ranges::copy(pass.run(std::move(start), {}, fill), std::back_inserter(effects));
    return effects;
}

} // namespace

RecordedId unfilledSourceIn(const Executable& pass) {
    std::vector<RecordedId> allocations;
    for (const Call& call : pass.program().calls | std::views::filter(allocates)) {
        allocations.push_back(call.recorded);
    }
    if (allocations.empty()) {
        return {};
    }
    const std::vector<at::Tensor> usual = effectsOf(pass, {});
    const auto changesNothing = [&](RecordedId last) {
        return std::ranges::equal(effectsOf(pass, last), usual, sameBits);
    };
    // A pass that differs from run to run by itself, as atomic sums do on a GPU, shows nothing here.
    if (changesNothing(allocations.back()) || !changesNothing({})) {
        return {};
    }
    return *std::partition_point(allocations.begin(), allocations.end() - 1, changesNothing);
}

} // namespace fusescope
