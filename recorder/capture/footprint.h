// The bytes of a storage that a tensor covers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace fusescope {

class Footprint {
public:
    Footprint() = default;
    /// Sizes, strides and the offset count elements, as torch's do.
    Footprint(std::span<const std::int64_t> sizes, std::span<const std::int64_t> strides, std::int64_t offset,
              std::int64_t elementSize);
    static Footprint everything();

    /// Never false for footprints that share a byte. It tells apart rows, columns and interleaved
    /// slices, and may be true for stranger pairs that share none.
    [[nodiscard]] bool mayOverlap(const Footprint& other) const;
    /// True only if every byte of `other` is in this footprint.
    [[nodiscard]] bool covers(const Footprint& other) const;

    /// The rest of it, if it is `inner` made longer in one direction, or the same.
    [[nodiscard]] std::optional<Footprint> beyond(const Footprint& inner) const;

    /// The shortest distance between its stretches, or 0 if it has only one.
    [[nodiscard]] std::int64_t period() const { return axes_.empty() ? 0 : axes_.back().stride; }
    /// Taken modulo `period`, it lies in so many bytes from this start. A period of 0 takes it as it is.
    [[nodiscard]] std::int64_t extentWithin(std::int64_t period) const;
    [[nodiscard]] std::int64_t startWithin(std::int64_t period) const {
        return period > 0 ? begin_ % period : begin_;
    }

    bool operator==(const Footprint&) const = default;

private:
    struct Axis {
        std::int64_t size;
        std::int64_t stride;
        bool operator==(const Axis&) const = default;
    };

    [[nodiscard]] bool interleavesWith(const Footprint& other) const;

    std::int64_t begin_ = 0;
    std::int64_t end_ = 0;
    std::int64_t run_ = 0;   ///< The length of each unbroken stretch.
    std::vector<Axis> axes_; ///< How the stretches repeat, in bytes.
};

} // namespace fusescope
