#include "recorder/capture/declarations.h"

#include <algorithm>
#include <ranges>

namespace fusescope {

void Declarations::catchUp() {
    for (Declared& declared : all_ | std::views::drop(byStorage_.size())) {
        byStorage_.emplace(declared.storage, declared.inner);
        if (declared.origin == Origin::Parameter) {
            addName(declared.name, declared);
        }
    }
}

Declared& Declarations::parameterNamed(const std::string& name) {
    catchUp();
    const auto known = names_.find(name);
    return known != names_.end() ? *known->second : add({name});
}

std::vector<const c10::TensorImpl*> Declarations::onStorage(const c10::StorageImpl* storage) {
    catchUp();
    const auto [begin, end] = byStorage_.equal_range(storage);
    std::vector<const c10::TensorImpl*> tensors;
    std::ranges::copy(std::ranges::subrange(begin, end) | std::views::values, std::back_inserter(tensors));
    return tensors;
}

std::int64_t Declarations::unreadParameters() const {
    std::int64_t count = 0;
    for (const Declared& declared : all_) {
        count += declared.origin == Origin::Parameter && !declared.isRead ? declared.entries : 0;
    }
    return count;
}

} // namespace fusescope
