// What is known of tensors or storages, by their addresses, for about as long as they live.
#pragma once

#include <c10/util/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <typeinfo>
#include <vector>

namespace fusescope {

/// An item is a pointer that owns what is known. `weakOf(item)` points weakly to its key, and so keeps that
/// address from being reused.
///
/// Most tensors die within a few ops. So the newest items wait in a ring, and only one that is still alive
/// when its place is needed goes into the hash table. The dead leave that whenever it has doubled, and those
/// from the ring whenever they alone have. They must not wait longer: a weak pointer keeps its key's small
/// block, which lies next to the freed data, and glibc cannot give an aligned block the exact room of an
/// earlier one.
///
/// A dead key of a subclass, such as a sparse or quantized tensor, keeps its parts until the last weak
/// pointer is gone, and freeing those may run Python or let other threads in. So only forgetComposites() lets
/// go of it.
template <class Key, class Item>
class WeakTable {
public:
    /// Null if there is none. It is good until the table changes.
    [[nodiscard]] const Item* find(const Key* key) const {
#pragma GCC unroll 8
        for (std::size_t place = 0; place < ringSize; ++place) {
            if (youngKeys_[place] == key) {
                return young_[place] ? &young_[place] : nullptr;
            }
        }
        const auto found = old_.find(key);
        return found != old_.end() ? &found->second : nullptr;
    }
    [[nodiscard]] bool contains(const Key* key) const { return find(key) != nullptr; }

    /// In no order. Some may be dead.
    void forEach(const auto& visit) const {
        for (const Item& item : young_) {
            if (item) {
                visit(*item);
            }
        }
        for (const auto& [key, item] : old_) {
            visit(*item);
        }
    }

    /// Its key must be new. `isLasting` says that it is likely to outlive the pass.
    const Item& add(Item item, bool isLasting) {
        if (const Key& key = *weakOf(item)._unsafe_get_target(); typeid(key) != typeid(Key)) {
            composites_.push_back(weakOf(item));
        }
        if (isLasting) {
            return keep(std::move(item));
        }
        newest_ = (newest_ + 1) % ringSize;
        Item& place = young_[newest_];
        if (place && !weakOf(place).expired()) {
            keep(std::move(place));
            noteSurvivor(youngKeys_[newest_]);
        }
        youngKeys_[newest_] = weakOf(item)._unsafe_get_target();
        return place = std::move(item);
    }

    /// Looks at the newest in every call, and at all of them as often as takes about as long. The caller must
    /// hold no item.
    void forgetComposites() {
        constexpr std::size_t newest = 16;
        if (composites_.empty()) {
            return;
        }
        unspent_ += newest;
        const bool looksAtAll = unspent_ >= composites_.size();
        unspent_ = looksAtAll ? 0 : unspent_;
        std::vector<Weak> dead;
        const auto forgets = [&](const Weak& weak) {
            const bool isDead = weak.expired();
            if (isDead) {
                erase(dead.emplace_back(weak)._unsafe_get_target());
            }
            return isDead;
        };
        composites_.erase(std::remove_if(looksAtAll ? composites_.begin() : composites_.end() - newest,
                                         composites_.end(), forgets),
                          composites_.end());
    }

private:
    using Weak = std::remove_cvref_t<decltype(weakOf(std::declval<Item>()))>;
    using Old = ska::flat_hash_map<const Key*, Item>;
    static constexpr std::size_t ringSize = 8;

    void erase(const Key* key) {
        if (const auto young = std::ranges::find(youngKeys_, key); young != youngKeys_.end()) {
            young_[static_cast<std::size_t>(young - youngKeys_.begin())].reset();
            *young = nullptr;
        } else {
            old_.erase(key);
        }
    }

    const Item& keep(Item item) {
        if (old_.size() >= sweepAt_) {
            for (auto entry = old_.begin(); entry != old_.end();) {
                entry = weakOf(entry->second).expired() ? typename Old::iterator(old_.erase(entry))
                                                        : std::next(entry);
            }
            sweepAt_ = std::max(sweepAt_, 2 * old_.size());
        }
        const Key* key = weakOf(item)._unsafe_get_target();
        return old_.emplace(key, std::move(item)).first->second;
    }

    void noteSurvivor(const Key* key) {
        if (survivors_.size() >= sweepSurvivorsAt_) {
            std::erase_if(survivors_, [&](const Key* each) {
                const auto found = old_.find(each);
                const bool isAlive = found != old_.end() && !weakOf(found->second).expired();
                if (!isAlive) {
                    old_.erase(each);
                }
                return !isAlive;
            });
            sweepSurvivorsAt_ = 2 * survivors_.size();
        }
        survivors_.push_back(key);
    }

    std::array<const Key*, ringSize> youngKeys_{};
    std::array<Item, ringSize> young_;
    std::size_t newest_ = 0;
    Old old_;
    std::size_t sweepAt_ = 1024;
    std::vector<const Key*> survivors_; ///< Those in old_ that came from the ring.
    std::size_t sweepSurvivorsAt_ = 0;
    std::vector<Weak> composites_; ///< The newest last.
    std::size_t unspent_ = 0;      ///< Looks that have been saved up for all of them.
};

} // namespace fusescope
