#include "recorder/capture/undo_log.h"

#include "graph/ops/op.h"
#include "recorder/capture/readings.h"
#include "recorder/capture/tensor_facts.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <ranges>

namespace fusescope {
namespace {

at::Tensor bytesOf(const c10::Storage& storage) {
    return at::empty({0}, at::device(storage.device()).dtype(at::kByte)).set_(storage);
}

/// Two tensors that share memory have one of these in common.
std::vector<std::uintptr_t> piecesOf(const at::Tensor& tensor) {
    if (tensor.is_mkldnn()) {
        const Unseen unseen;
        const Callee query(OpKind::OneDnnAddress);
        const auto addressOf = c10::Dispatcher::singleton().findSchemaOrThrow(query.name.c_str(), "");
        return {static_cast<std::uintptr_t>(addressOf.typed<std::int64_t(const at::Tensor&)>().call(tensor))};
    }
    std::vector<std::uintptr_t> pieces;
    for (const at::Tensor& part :
         tensor.has_storage() ? std::vector{tensor} : sparsePartsOf(*tensor.unsafeGetTensorImpl())) {
        pieces.push_back(reinterpret_cast<std::uintptr_t>(part.storage().unsafeGetStorageImpl()));
    }
    return pieces;
}

} // namespace

void UndoLog::save(const at::Tensor& tensor) {
    if (tensor.is_quantized()) { // A copy into it brings another scale.
        looks_.emplace_back(tensor, tensor.variable_data());
    }
    const c10::Storage& storage = tensor.storage();
    if (!storage.device().is_meta() && !saved_.contains(storage.unsafeGetStorageImpl())) {
        const Unseen unseen;
        saved_.emplace(storage.unsafeGetStorageImpl(), Saved{storage, bytesOf(storage).clone()});
    }
}

void UndoLog::watch(const at::Tensor& tensor) {
    for (const std::uintptr_t piece : piecesOf(tensor)) {
        watched_.emplace(piece, tensor);
    }
}

bool UndoLog::saveWatched(const at::Tensor& written) {
    bool isAny = false;
    for (const std::uintptr_t piece : watched_.empty() ? std::vector<std::uintptr_t>() : piecesOf(written)) {
        while (const auto reached = watched_.extract(piece)) {
            const Unseen unseen;
            const at::Tensor& tensor = reached.mapped();
            isAny = true;
            if (tensor.is_mkldnn()) {
                contents_.emplace_back(tensor.variable_data(), tensor.clone());
                continue;
            }
            looks_.emplace_back(tensor, tensor.variable_data());
            for (const at::Tensor& part : sparsePartsOf(*tensor.unsafeGetTensorImpl())) {
                looks_.emplace_back(part, part.variable_data());
                save(part);
            }
        }
    }
    return isAny;
}

void UndoLog::save(const at::Generator& generator) {
    if (std::ranges::none_of(generators_, [&](const auto& saved) { return saved.first == generator; })) {
        const Unseen unseen;
        generators_.emplace_back(generator, generator.get_state());
    }
}

void UndoLog::restore() {
    const UndoLog log =
        std::exchange(*this, {}); // Freeing a tensor may let in a thread that still adds to it.
    const Unseen unseen;
    // Backwards, since a tensor is saved again when a write reaches another of its parts.
    for (const auto& [tensor, before] : log.looks_ | std::views::reverse) {
        lookAs(*tensor.unsafeGetTensorImpl(), before);
    }
    for (const auto& [tensor, before] : log.contents_ | std::views::reverse) {
        const at::AutoDispatchBelowADInplaceOrView uncounted; // A tensor of inference mode has no version.
        tensor.copy_(before);
    }
    for (auto [generator, state] : log.generators_) {
        generator.set_state(state);
    }
    for (const auto& [key, saved] : log.saved_) {
        const at::Tensor now = bytesOf(saved.storage);
        const std::int64_t size = std::min(now.numel(), saved.bytes.numel());
        now.narrow(0, 0, size).copy_(saved.bytes.narrow(0, 0, size));
    }
}

} // namespace fusescope
