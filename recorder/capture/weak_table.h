// What is known of tensors or storages, by their addresses, for about as long as they live.
#pragma once

#include <c10/util/flat_hash_map.h>

#include <algorithm>
#include <memory>
#include <vector>

namespace fusescope {

/// `Holder` is a pointer that owns an item, so items never move. An item's member `Weak` points weakly to its
/// key, and so keeps that address from being reused.
template <class Key, class Holder, auto Weak>
class WeakTable {
public:
    using Item = Holder::element_type;

    /// Null if there is none. It is good until the table changes.
    [[nodiscard]] const Holder* find(const Key* key) const {
        const auto found = items_.find(key);
        return found != items_.end() ? &found->second : nullptr;
    }
    [[nodiscard]] bool contains(const Key* key) const { return find(key) != nullptr; }
    [[nodiscard]] auto begin() const { return items_.begin(); }
    [[nodiscard]] auto end() const { return items_.end(); }

    /// Its key must be new.
    Item& add(Holder holder) {
        Item& item = *holder;
        items_.emplace(keyOf(item), std::move(holder));
        young_.push_back(&item);
        return item;
    }

    /// Forgets the dead. Most die at once, and those are forgotten so few at a time that malloc hands their
    /// blocks straight to the next. Most others die young. The rest go whenever the table has doubled.
    void sweep() {
        constexpr std::size_t mostNewborn = 4;
        constexpr std::size_t mostYoung = 32;
        if (young_.size() < survivors_ + mostNewborn) {
            return;
        }
        const bool isFull = young_.size() >= mostYoung;
        const auto forgets = [&](const Item* item) {
            const bool isDead = (item->*Weak).expired();
            if (isDead) {
                items_.erase(keyOf(*item));
            }
            return isDead || isFull;
        };
        const auto first = young_.begin() + static_cast<std::ptrdiff_t>(isFull ? 0 : survivors_);
        young_.erase(std::remove_if(first, young_.end(), forgets), young_.end());
        survivors_ = young_.size();
        if (isFull && items_.size() >= sweepAt_) {
            for (auto entry = items_.begin(); entry != items_.end();) {
                entry = ((*entry->second).*Weak).expired() ? typename Items::iterator(items_.erase(entry))
                                                           : std::next(entry);
            }
            sweepAt_ = std::max(sweepAt_, 2 * items_.size());
        }
    }

private:
    using Items = ska::flat_hash_map<const Key*, Holder>;

    static const Key* keyOf(const Item& item) { return (item.*Weak)._unsafe_get_target(); }

    Items items_;
    std::vector<const Item*> young_; ///< Those that came since the young were last all looked at.
    std::size_t survivors_ = 0;      ///< How many of the first of them were once found alive.
    std::size_t sweepAt_ = 4096;
};

} // namespace fusescope
