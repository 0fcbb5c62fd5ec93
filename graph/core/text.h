// Strings, and numbers as text. Nothing here depends on the locale.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fusescope {

std::string_view trimmed(std::string_view text);
/// Only ASCII letters change.
std::string lowered(std::string text);
/// The parts between separators, trimmed. None for empty text.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
/// The text with "x" in the place of each "×".
std::string withPlainCrosses(std::string text);
/// The shortest text that reads back as `number`.
std::string numberText(double number);
/// "950", "11.7M".
std::string countText(double count);
/// "1,024".
std::string grouped(double count);
std::string grouped(std::integral auto count) {
    return grouped(static_cast<double>(count));
}
/// "1 op", "1,024 ops".
std::string plural(std::size_t count, std::string_view noun);
std::string bytesText(double bytes);
std::string durationText(std::uint64_t nanoseconds);
std::uint64_t nanosecondsIn(double seconds);

/// The code point at `position`, which moves past it. A byte that is not UTF-8 reads as U+FFFD.
char32_t nextCodePoint(std::string_view text, std::size_t& position);
/// Valid UTF-8 with no control characters but newlines, so that it is safe in XML and in a terminal.
std::string printable(std::string_view text);

} // namespace fusescope
