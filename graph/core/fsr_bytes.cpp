#include "graph/core/fsr_bytes.h"

#include "graph/core/fsr_format.h"

#include <bit>

namespace fusescope::fsr {

void Bytes::real(double value) {
    const auto bits = std::bit_cast<std::uint64_t>(value);
    for (unsigned shift = 0; shift < 64; shift += 8) {
        byte(static_cast<std::uint8_t>(bits >> shift));
    }
}

void Bytes::text(std::string_view value) {
    value = value.substr(0, longestText);
    number(2 * value.size());
    append(value);
}

void Bytes::grow(std::size_t more) {
    room_.resize(2 * (size_ + more));
}

} // namespace fusescope::fsr
