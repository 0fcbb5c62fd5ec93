#include "graph/core/fsr_format.h"

#include <array>

namespace fusescope::fsr {

std::uint32_t checksum(std::string_view bytes) {
    // Table k is for a byte that k more follow, so eight bytes take one step.
    static constexpr auto tables = [] {
        std::array<std::array<std::uint32_t, 256>, 8> all{};
        for (std::uint32_t byte = 0; byte < 256; ++byte) {
            std::uint32_t entry = byte;
            for (auto& table : all) {
                for (int bit = 0; bit < 8; ++bit) {
                    entry = (entry >> 1U) ^ ((entry & 1U) != 0 ? 0xEDB88320U : 0U);
                }
                table[byte] = entry;
            }
        }
        return all;
    }();
    std::uint32_t sum = ~0U;
    for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
        const std::uint64_t both = (wordAt(bytes, 0) ^ sum) | std::uint64_t{wordAt(bytes, 4)} << 32U;
        sum = 0;
#pragma GCC unroll 8
        for (unsigned i = 0; i < 8; ++i) {
            sum ^= tables[7 - i][(both >> (8 * i)) & 0xFFU];
        }
    }
    for (const char byte : bytes) {
        sum = tables[0][(sum ^ static_cast<unsigned char>(byte)) & 0xFFU] ^ (sum >> 8U);
    }
    return ~sum;
}

void appendWord(std::string& bytes, std::uint32_t word) {
    for (unsigned shift = 0; shift < 32; shift += 8) {
        bytes.push_back(static_cast<char>(word >> shift));
    }
}

std::uint32_t wordAt(std::string_view bytes, std::size_t offset) {
    const auto at = [&](unsigned i) { return std::uint32_t{static_cast<unsigned char>(bytes[offset + i])}; };
    return at(0) | at(1) << 8U | at(2) << 16U | at(3) << 24U; // Written out, it compiles to one load.
}

std::string chunk(std::string_view type, std::string_view payload) {
    std::string body(type);
    appendWord(body, static_cast<std::uint32_t>(payload.size()));
    body += payload;
    std::string bytes;
    appendWord(bytes, checksum(body));
    return bytes + body;
}

} // namespace fusescope::fsr
