// What is known of tensors or storages, by their addresses, for about as long as they live.
#pragma once

#include <c10/util/flat_hash_map.h>

#include <array>
#include <memory>

namespace fusescope {

/// `Holder` is a pointer that owns an item, so items never move. An item's member `Weak` points weakly to its
/// key, and so keeps that address from being reused.
///
/// Most tensors die within a few ops. So the newest items wait in a ring, and only one that is still alive
/// when its place is needed goes into the hash table. The dead leave that whenever it has doubled.
template <class Key, class Holder, auto Weak>
class WeakTable {
public:
    using Item = Holder::element_type;

    /// Null if there is none. It is good until the table changes.
    [[nodiscard]] const Holder* find(const Key* key) const {
        if (youngKeys_[newest_] == key) {
            return key != nullptr ? &young_[newest_] : nullptr;
        }
#pragma GCC unroll 8
        for (std::size_t place = 0; place < ringSize; ++place) {
            if (youngKeys_[place] == key) {
                return key != nullptr ? &young_[place] : nullptr;
            }
        }
        const auto found = old_.find(key);
        return found != old_.end() ? &found->second : nullptr;
    }
    [[nodiscard]] bool contains(const Key* key) const { return find(key) != nullptr; }

    /// In no order. Some may be dead.
    void forEach(const auto& visit) const {
        for (const Holder& holder : young_) {
            if (holder) {
                visit(*holder);
            }
        }
        for (const auto& [key, holder] : old_) {
            visit(*holder);
        }
    }

    /// Its key must be new. The result is good until the table changes.
    const Holder& add(Holder holder) {
        newest_ = (newest_ + 1) % ringSize;
        const Key* evicted = std::exchange(youngKeys_[newest_], ((*holder).*Weak)._unsafe_get_target());
        young_[newest_].swap(holder);
        if (holder && !isDead(*holder)) {
            keep(evicted, std::move(holder));
        }
        return young_[newest_];
    }

private:
    using Old = ska::flat_hash_map<const Key*, Holder>;
    static constexpr std::size_t ringSize = 8;

    static bool isDead(const Item& item) { return (item.*Weak).expired(); }

    void keep(const Key* key, Holder holder) {
        old_.emplace(key, std::move(holder));
        if (old_.size() >= sweepAt_) {
            for (auto entry = old_.begin(); entry != old_.end();) {
                entry = isDead(*entry->second) ? typename Old::iterator(old_.erase(entry)) : std::next(entry);
            }
            sweepAt_ = std::max(sweepAt_, 2 * old_.size());
        }
    }

    std::array<const Key*, ringSize> youngKeys_{};
    std::array<Holder, ringSize> young_;
    std::size_t newest_ = 0;
    Old old_;
    std::size_t sweepAt_ = 1024;
};

} // namespace fusescope
