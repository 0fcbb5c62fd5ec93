#include "recorder/library/script_state.h"

#include <ATen/core/class_type.h>

#include <algorithm>

namespace fusescope {
namespace {

bool isSameValue(const c10::IValue& a, const c10::IValue& b) {
    return a.is(b);
}

/// A dict gives its keys and values in turn.
std::vector<c10::IValue> itemsOf(const c10::IValue& value) {
    if (value.isList()) {
        return value.toListRef().vec();
    }
    std::vector<c10::IValue> items;
    if (value.isGenericDict()) {
        for (const auto& entry : value.toGenericDict()) {
            items.insert(items.end(), {entry.key(), entry.value()});
        }
    }
    return items;
}

void refill(const c10::IValue& container, const std::vector<c10::IValue>& items) {
    if (container.isList()) {
        container.toList().clear();
        for (const c10::IValue& item : items) {
            container.toList().push_back(item);
        }
        return;
    }
    container.toGenericDict().clear();
    for (std::size_t key = 0; key < items.size(); key += 2) {
        container.toGenericDict().insert(items[key], items[key + 1]);
    }
}

} // namespace

ScriptState::ScriptState(c10::intrusive_ptr<c10::ivalue::Object> module)
    : module_(std::move(module)), slots_(module_->slots()) {
    std::ranges::transform(slots_, std::back_inserter(items_), itemsOf);
}

std::vector<std::string> ScriptState::restore() {
    std::vector<std::string> changed;
    for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
        const bool sameItems = std::ranges::equal(itemsOf(slots_[slot]), items_[slot], isSameValue);
        if (!sameItems) {
            refill(slots_[slot], items_[slot]);
        }
        if (!sameItems || !isSameValue(module_->getSlot(slot), slots_[slot])) {
            module_->setSlot(slot, slots_[slot]);
            changed.push_back(module_->type()->getAttributeName(slot));
        }
    }
    return changed;
}

} // namespace fusescope
