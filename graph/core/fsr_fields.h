// Reads the fields of a .fsr file's records, within its limits.
#pragma once

#include "graph/core/builder.h"
#include "graph/core/fsr_format.h"

#include <algorithm>
#include <bit>
#include <fmt/format.h>

namespace fusescope::fsr {

/// The file may be whole, but holds more than a recording may.
class TooLarge : public std::length_error {
public:
    TooLarge(std::size_t limit, std::string_view things)
        : std::length_error(fmt::format("more than {} {}", limit, things)) {}
};

/// Takes fields off the front of some bytes, and throws InvalidGraph rather than read past them.
class Cursor {
public:
    explicit Cursor(std::string_view bytes) : rest_(bytes) {}

    [[nodiscard]] bool atEnd() const { return rest_.empty(); }

    void require(std::uint64_t size) const {
        if (size > rest_.size()) {
            throw InvalidGraph("a field runs past the end of its record");
        }
    }

    std::string_view take(std::uint64_t size) {
        require(size);
        const std::string_view taken = rest_.substr(0, size);
        rest_.remove_prefix(size);
        return taken;
    }

    unsigned byte() { return static_cast<unsigned char>(take(1).front()); }

    std::uint64_t number() {
        std::uint64_t result = 0;
        for (unsigned shift = 0; shift < 64; shift += 7) {
            const unsigned part = byte();
            result |= std::uint64_t{part & 0x7FU} << shift;
            if (part < 0x80) {
                return result;
            }
        }
        throw InvalidGraph("a number is longer than 64 bits");
    }

    std::int64_t signedNumber() {
        const std::uint64_t folded = number();
        return static_cast<std::int64_t>((folded & 1U) != 0 ? ~(folded >> 1U) : folded >> 1U);
    }

    double real() {
        const std::string_view bytes = take(8);
        return std::bit_cast<double>(fsr::wordAt(bytes, 0) | std::uint64_t{fsr::wordAt(bytes, 4)} << 32U);
    }

    template <class Enum>
    Enum choice(Enum last) {
        const std::uint64_t value = number();
        if (value > static_cast<std::uint64_t>(last)) {
            throw InvalidGraph(fmt::format("{} is not a known kind", value));
        }
        return static_cast<Enum>(value);
    }

    template <class IdType>
    IdType id() {
        return IdType(number() - 1);
    }

private:
    std::string_view rest_;
};

/// Also takes the fields that need memory, record after record.
class Fields : public Cursor {
public:
    explicit Fields(std::uint32_t fileVersion) : Cursor({}), hasSharedTexts_(fileVersion >= 2) {}

    void begin(std::string_view record) { static_cast<Cursor&>(*this) = Cursor(record); }

    std::string text() {
        const std::uint64_t head = number();
        const bool isShared = hasSharedTexts_ && head % 2 == 1;
        if (isShared && head / 2 >= shared_.size()) {
            throw InvalidGraph("a record refers to a text that is not there");
        }
        const std::string_view found = isShared ? shared_[head / 2] : take(hasSharedTexts_ ? head / 2 : head);
        if (found.size() > longestText) {
            throw TooLarge(longestText, "bytes in one name");
        }
        spend(found.size());
        return std::string(found);
    }

    /// Reads a Text record.
    void share() {
        spend(sizeof(std::string));
        std::string whole = text();
        shared_.push_back(atEnd() ? std::move(whole) : joined(whole, text()));
    }

    std::string joined(const std::string& path, const std::string& name) {
        spend(path.size());
        return path + "." + name;
    }

    /// Every item takes a byte at least, so a count that lies is found out before memory is taken.
    template <class Read>
    auto list(const Read& read, std::size_t most = mostListItems) {
        const std::uint64_t count = number();
        require(count);
        if (count > most) {
            throw TooLarge(most, most == mostAxes ? "axes in one tensor" : "items in one list");
        }
        std::vector<decltype(read())> items;
        spend(count * sizeof(decltype(read())));
        items.reserve(count);
        for (std::uint64_t i = 0; i < count; ++i) {
            items.push_back(read());
        }
        return items;
    }

    std::vector<std::string> texts() {
        return list([&] { return text(); });
    }

    Shape sizes() {
        return list([&] { return signedNumber(); }, mostAxes);
    }

    /// A larger file may take more memory, so a small one cannot take much.
    void allowFor(std::size_t fileSize) { allowed_ = std::min(mostBytesRead, allowed_ + (64 * fileSize)); }

private:
    void spend(std::size_t bytes) {
        spent_ += bytes;
        if (spent_ > allowed_) {
            throw TooLarge(allowed_, "bytes of names and arguments");
        }
    }

    bool hasSharedTexts_;
    std::vector<std::string> shared_;
    std::size_t spent_ = 0;
    std::size_t allowed_ = std::size_t{64} << 20U;
};

} // namespace fusescope::fsr
