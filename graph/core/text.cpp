#include "graph/core/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <fmt/format.h>
#include <ranges>

namespace fusescope {
namespace {

constexpr char32_t replacement = 0xFFFD;

/// Three significant digits in the largest unit that keeps the number under 1000.
std::string scaled(double number, std::initializer_list<std::string_view> units) {
    const auto* unit = units.begin();
    for (; number >= 999.5 && unit + 1 != units.end(); ++unit) {
        number /= 1000;
    }
    return number >= 999.5 ? fmt::format("{:.0f}{}", number, *unit) : fmt::format("{:.3g}{}", number, *unit);
}

} // namespace

std::string lowered(std::string text) {
    std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
    return text;
}

std::string_view trimmed(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> parts;
    for (const auto part : std::views::split(text, separator)) {
        parts.emplace_back(trimmed({part.begin(), part.end()}));
    }
    return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
    std::string text;
    for (const std::string& part : parts) {
        text.append(&part == parts.data() ? "" : separator).append(part);
    }
    return text;
}

std::string withPlainCrosses(std::string text) {
    constexpr std::string_view cross = "×";
    for (std::size_t at = 0; (at = text.find(cross, at)) != std::string::npos;) {
        text.replace(at, cross.size(), "x");
    }
    return text;
}

std::string numberText(double number) {
    return fmt::format("{}", number);
}

std::string countText(double count) {
    return scaled(count, {"", "K", "M", "G", "T", "P"});
}

std::string grouped(double count) {
    std::string digits = fmt::format("{:.0f}", count);
    for (std::size_t end = digits.size(); end > 3; end -= 3) {
        digits.insert(end - 3, 1, ',');
    }
    return digits;
}

std::string plural(std::size_t count, std::string_view noun) {
    return fmt::format("{} {}{}", grouped(count), noun, count == 1 ? "" : "s");
}

std::string bytesText(double bytes) {
    return scaled(bytes, {" B", " kB", " MB", " GB", " TB"});
}

std::string durationText(std::uint64_t nanoseconds) {
    return scaled(static_cast<double>(nanoseconds), {" ns", " µs", " ms", " s"});
}

std::uint64_t nanosecondsIn(double seconds) {
    return seconds > 0 ? static_cast<std::uint64_t>(std::min(seconds, 1e9) * 1e9) : 0;
}

char32_t nextCodePoint(std::string_view text, std::size_t& position) {
    const auto lead = static_cast<unsigned char>(text[position++]);
    const auto length = static_cast<std::size_t>(std::countl_one(lead));
    if (length == 0) {
        return lead;
    }
    if (length == 1 || length > 4 || position + length - 1 > text.size()) {
        return replacement;
    }
    char32_t point = lead & (0x7FU >> length);
    for (std::size_t i = 0; i + 1 < length; ++i) {
        const auto byte = static_cast<unsigned char>(text[position + i]);
        if ((byte & 0xC0U) != 0x80U) {
            return replacement;
        }
        point = (point << 6U) | (byte & 0x3FU);
    }
    position += length - 1;
    constexpr std::array<char32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
    const bool surrogate = point >= 0xD800 && point < 0xE000;
    return point < smallest.at(length) || point > 0x10FFFF || surrogate ? replacement : point;
}

std::string printable(std::string_view text) {
    std::string result;
    std::size_t copied = 0; // Nearly all text is clean, so it is copied in whole stretches.
    for (std::size_t position = 0; position < text.size();) {
        if (text[position] >= ' ' && text[position] <= '~') {
            ++position;
            continue;
        }
        const std::size_t start = position;
        const char32_t point = nextCodePoint(text, position);
        if ((point < 0xA0 && point != '\n') || (point >= replacement && point <= 0xFFFF)) {
            result.append(text.substr(copied, start - copied)).append("\uFFFD");
            copied = position;
        }
    }
    result += text.substr(copied);
    return result;
}

} // namespace fusescope
