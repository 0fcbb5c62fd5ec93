// What is known of tensors or storages, by their addresses, for about as long as they live.
#pragma once

#include <c10/util/flat_hash_map.h>

#include <array>
#include <optional>

namespace fusescope {

/// `weakOf(item)` points weakly to an item's key, and so keeps that address from being reused. Items move
/// whenever one is added.
///
/// Most tensors die within a few ops. So the newest items wait in a ring, and only one that is still alive
/// when its place is needed goes into the hash table. The dead leave that whenever it has doubled.
template <class Key, class Item>
class WeakTable {
public:
    /// Null if there is none.
    [[nodiscard]] Item* find(const Key* key) {
#pragma GCC unroll 8
        for (std::size_t place = 0; place < ringSize; ++place) {
            if (youngKeys_[place] == key) {
                return young_[place] ? &*young_[place] : nullptr;
            }
        }
        const auto found = old_.find(key);
        return found != old_.end() ? &found->second : nullptr;
    }
    [[nodiscard]] bool contains(const Key* key) { return find(key) != nullptr; }

    /// In no order. Some may be dead.
    void forEach(const auto& visit) const {
        for (const std::optional<Item>& item : young_) {
            if (item) {
                visit(*item);
            }
        }
        for (const auto& [key, item] : old_) {
            visit(item);
        }
    }

    /// Its key must be new.
    Item& add(Item item) {
        newest_ = (newest_ + 1) % ringSize;
        std::optional<Item>& place = young_[newest_];
        if (place && !weakOf(*place).expired()) {
            keep(youngKeys_[newest_], std::move(*place));
        }
        youngKeys_[newest_] = weakOf(item)._unsafe_get_target();
        return place.emplace(std::move(item));
    }

private:
    using Old = ska::flat_hash_map<const Key*, Item>;
    static constexpr std::size_t ringSize = 8;

    void keep(const Key* key, Item item) {
        old_.emplace(key, std::move(item));
        if (old_.size() >= sweepAt_) {
            for (auto entry = old_.begin(); entry != old_.end();) {
                entry = weakOf(entry->second).expired() ? typename Old::iterator(old_.erase(entry))
                                                        : std::next(entry);
            }
            sweepAt_ = std::max(sweepAt_, 2 * old_.size());
        }
    }

    std::array<const Key*, ringSize> youngKeys_{};
    std::array<std::optional<Item>, ringSize> young_;
    std::size_t newest_ = 0;
    Old old_;
    std::size_t sweepAt_ = 1024;
};

} // namespace fusescope
