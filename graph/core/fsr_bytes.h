// Spells numbers and texts as a .fsr file has them.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace fusescope::fsr {

/// Bytes that grow at their end. The recorder adds twenty numbers for each op, and std::string would look at
/// its room, and end itself with a zero, for every byte of them.
class Bytes {
public:
    /// One number, or several in a row.
    template <std::integral... Number>
    void number(Number... values) {
        constexpr std::size_t longest = 10;
        char* next = roomFor(longest * sizeof...(values));
        ((next = spell(next, static_cast<std::uint64_t>(values))), ...);
        size_ = static_cast<std::size_t>(next - room_.data());
    }
    void byte(std::uint8_t value) {
        *roomFor(1) = static_cast<char>(value);
        ++size_;
    }
    void real(double value);
    /// An even number is twice the length of the text that follows. An odd one refers to a shared text.
    void text(std::string_view value);
    /// Their length, and then themselves.
    void fields(const Bytes& inner) {
        number(inner.size_);
        append(inner.view());
    }

    [[nodiscard]] std::string_view view() const { return {room_.data(), size_}; }
    void clear() { size_ = 0; }

private:
    static char* spell(char* next, std::uint64_t value) {
        for (; value >= 0x80; value >>= 7U) {
            *next++ = static_cast<char>(value | 0x80U);
        }
        *next++ = static_cast<char>(value);
        return next;
    }
    char* roomFor(std::size_t more) {
        if (room_.size() - size_ < more) [[unlikely]] {
            grow(more);
        }
        return room_.data() + size_;
    }
    void grow(std::size_t more);
    void append(std::string_view more) {
        std::ranges::copy(more, roomFor(more.size()));
        size_ += more.size();
    }

    std::vector<char> room_;
    std::size_t size_ = 0;
};

} // namespace fusescope::fsr
