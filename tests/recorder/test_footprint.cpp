#include "recorder/capture/footprint.h"
#include "tests/recorder/catch.h"

#include <algorithm>
#include <array>
#include <random>
#include <set>

using fusescope::Footprint;

namespace {

struct Strided {
    std::array<std::int64_t, 3> sizes;
    std::array<std::int64_t, 3> strides;
    std::int64_t offset;

    [[nodiscard]] Footprint footprint() const { return {sizes, strides, offset, 4}; }
    [[nodiscard]] std::set<std::int64_t> elements() const {
        std::set<std::int64_t> all;
        for (std::int64_t i = 0; i < sizes[0] * sizes[1] * sizes[2]; ++i) {
            all.insert(offset + (i % sizes[0] * strides[0]) + (i / sizes[0] % sizes[1] * strides[1]) +
                       (i / sizes[0] / sizes[1] * strides[2]));
        }
        return all;
    }
};

} // namespace

TEST_CASE("footprints never miss an overlap, and never claim to cover what they do not") {
    for (unsigned seed = 0; seed < 20000; ++seed) {
        std::mt19937 dice(seed);
        const auto roll = [&](unsigned sides) { return static_cast<std::int64_t>(dice() % sides); };
        const auto any = [&] {
            return Strided{{roll(4), 1 + roll(3), 1 + roll(3)}, {roll(4), roll(9), roll(20)}, roll(10)};
        };
        const Strided a = any();
        const Strided b = any();
        const std::set<std::int64_t> inA = a.elements();
        const std::set<std::int64_t> inB = b.elements();
        const bool share =
            std::ranges::any_of(inB, [&](std::int64_t element) { return inA.contains(element); });
        REQUIRE((!share || a.footprint().mayOverlap(b.footprint())));
        REQUIRE((!a.footprint().covers(b.footprint()) || std::ranges::includes(inA, inB)));
    }
}

TEST_CASE("two columns of a matrix do not overlap") {
    CHECK_FALSE(Strided{{5, 1, 1}, {4, 1, 1}, 0}.footprint().mayOverlap(
        Strided{{5, 2, 1}, {4, 1, 1}, 1}.footprint()));
}
