// Many short lists in one array. There may be millions, and a vector for each would be scattered over the
// heap.
#pragma once

#include <cstdint>
#include <numeric>
#include <ranges>
#include <span>
#include <vector>

namespace fusescope {

template <class Item>
class Buckets {
public:
    Buckets() = default;
    /// `fill` is called twice, and must do the same both times: call its argument with the number of a bucket
    /// and an item, for each item. A bucket has its items in that order.
    template <class Fill>
    Buckets(std::size_t count, const Fill& fill) : starts_(count + 2) {
        fill([&](std::size_t bucket, const Item&) { ++starts_[bucket + 2]; });
        std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
        items_.resize(starts_.back());
        fill([&](std::size_t bucket, const Item& item) { items_[starts_[bucket + 1]++] = item; });
        starts_.pop_back();
    }

    /// Or they are filled in order: add() puts an item into the next bucket, and close() ends that.
    void add(const Item& item) { items_.push_back(item); }
    void close() { starts_.push_back(static_cast<std::uint32_t>(items_.size())); }
    void reserve(std::size_t buckets, std::size_t items) {
        starts_.reserve(buckets + 1);
        items_.reserve(items);
    }

    [[nodiscard]] std::size_t size() const { return starts_.size() - 1; }
    [[nodiscard]] std::span<Item> operator[](std::size_t bucket) {
        return {items_.data() + starts_[bucket], items_.data() + starts_[bucket + 1]};
    }
    [[nodiscard]] std::span<const Item> operator[](std::size_t bucket) const {
        return {items_.data() + starts_[bucket], items_.data() + starts_[bucket + 1]};
    }
    /// The buckets, in order.
    [[nodiscard]] auto each() {
        return std::views::iota(std::size_t{0}, size()) |
               std::views::transform([this](std::size_t bucket) { return (*this)[bucket]; });
    }
    /// The items of one bucket after another.
    [[nodiscard]] std::span<Item> all() { return items_; }
    [[nodiscard]] std::span<const Item> all() const { return items_; }

    bool operator==(const Buckets&) const = default;

private:
    std::vector<std::uint32_t> starts_{0};
    std::vector<Item> items_;
};

} // namespace fusescope
