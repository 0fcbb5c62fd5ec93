#include "recorder/library/script_state.h"

#include <ATen/core/class_type.h>

#include <algorithm>
#include <unordered_set>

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
    if (value.isTuple()) {
        return value.toTupleRef().elements().vec();
    }
    if (value.isObject()) {
        return value.toObjectRef().slots();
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
    if (container.isObject()) {
        for (std::size_t slot = 0; slot < items.size(); ++slot) {
            container.toObject()->setSlot(slot, items[slot]);
        }
        return;
    }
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
    std::unordered_set<const void*> seen;
    const auto meet = [&](const c10::IValue& value, std::size_t slot) {
        const bool isObject = value.isObject() && !value.isModule() && !value.isCustomClass();
        if ((isObject || value.isList() || value.isTuple() || value.isGenericDict()) &&
            seen.insert(value.internalToPointer()).second) {
            containers_.push_back({value, itemsOf(value), slot});
        }
    };
    for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
        meet(slots_[slot], slot);
    }
    // NOLINTNEXTLINE(modernize-loop-convert): it grows.
    for (std::size_t next = 0; next < containers_.size(); ++next) {
        for (const c10::IValue& item : itemsOf(containers_[next].value)) {
            meet(item, containers_[next].slot);
        }
    }
}

std::vector<std::string> ScriptState::restore() {
    std::vector<bool> hasChanged(slots_.size());
    for (const auto& [value, items, slot] : containers_) {
        if (!value.isTuple() && !std::ranges::equal(itemsOf(value), items, isSameValue)) {
            refill(value, items);
            hasChanged[slot] = true;
        }
    }
    std::vector<std::string> changed;
    for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
        if (hasChanged[slot] || !isSameValue(module_->getSlot(slot), slots_[slot])) {
            module_->setSlot(slot, slots_[slot]);
            changed.push_back(module_->type()->getAttributeName(slot));
        }
    }
    return changed;
}

} // namespace fusescope
