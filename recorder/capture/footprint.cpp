#include "recorder/capture/footprint.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace fusescope {

Footprint::Footprint(std::span<const std::int64_t> sizes, std::span<const std::int64_t> strides,
                     std::int64_t offset, std::int64_t elementSize) {
    if (std::ranges::find(sizes, 0) != sizes.end()) {
        return;
    }
    run_ = elementSize;
    for (std::size_t i = sizes.size(); i-- > 0;) {
        if (axes_.empty() && strides[i] * elementSize == run_) { // A contiguous tensor needs no list.
            run_ *= sizes[i];
        } else if (sizes[i] > 1 && strides[i] > 0) {
            axes_.push_back({sizes[i], strides[i] * elementSize});
        }
    }
    std::ranges::sort(axes_, std::greater(), &Axis::stride);
    for (; !axes_.empty() && axes_.back().stride <= run_; axes_.pop_back()) {
        run_ += (axes_.back().size - 1) * axes_.back().stride;
    }
    begin_ = offset * elementSize;
    end_ = begin_ + run_;
    for (const Axis& axis : axes_) {
        end_ += (axis.size - 1) * axis.stride;
    }
}

Footprint Footprint::everything() {
    Footprint footprint;
    footprint.end_ = footprint.run_ = std::numeric_limits<std::int64_t>::max() / 2;
    return footprint;
}

bool Footprint::mayOverlap(const Footprint& other) const {
    return std::max(begin_, other.begin_) < std::min(end_, other.end_) && !interleavesWith(other) &&
           !other.interleavesWith(*this);
}

bool Footprint::covers(const Footprint& other) const {
    return axes_.empty() ? begin_ <= other.begin_ && other.end_ <= end_ : *this == other;
}

std::optional<Footprint> Footprint::beyond(const Footprint& inner) const {
    if (*this == inner) {
        return Footprint();
    }
    Footprint rest = *this;
    const auto differing = std::ranges::mismatch(rest.axes_, inner.axes_).in1;
    const bool isRun = differing == rest.axes_.end();
    const auto axis = static_cast<std::size_t>(differing - rest.axes_.begin());
    if (axes_.size() != inner.axes_.size()) {
        return std::nullopt;
    }
    std::int64_t& size = isRun ? rest.run_ : differing->size;
    const std::int64_t stride = isRun ? 1 : differing->stride;
    const std::int64_t kept = isRun ? inner.run_ : inner.axes_[axis].size;
    const std::int64_t added = std::exchange(size, kept) - kept;
    const bool growsAtEnd = begin_ == inner.begin_;
    if (added <= 0 || rest.run_ != inner.run_ || rest.axes_ != inner.axes_ ||
        (!growsAtEnd && begin_ + (added * stride) != inner.begin_)) {
        return std::nullopt;
    }
    size = added;
    (growsAtEnd ? rest.begin_ : rest.end_) += (growsAtEnd ? kept : -kept) * stride;
    return rest;
}

std::int64_t Footprint::extentWithin(std::int64_t period) const {
    if (period == 0) {
        return end_ - begin_;
    }
    std::int64_t extent = run_;
    for (const Axis& axis : axes_) {
        extent += (axis.size - 1) * (axis.stride % period);
    }
    return extent;
}

/// Whether the two are apart modulo one of this footprint's strides, as two columns of a matrix are.
bool Footprint::interleavesWith(const Footprint& other) const {
    return std::ranges::any_of(axes_, [&](const Axis& axis) {
        const std::int64_t period = axis.stride;
        const std::int64_t ahead = (((other.begin_ - begin_) % period) + period) % period;
        return ahead >= extentWithin(period) && ahead + other.extentWithin(period) <= period;
    });
}

} // namespace fusescope
