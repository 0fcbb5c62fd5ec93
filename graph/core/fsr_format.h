// The byte-level vocabulary of .fsr files, shared by the reader and the writer. docs/formats.md
// describes the format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace fusescope::fsr {

constexpr std::string_view magic = "\x89"
                                   "FSR\r\n\x1a\n";
/// Version 2 adds shared texts.
constexpr std::uint32_t version = 2;
constexpr std::size_t fileHeaderSize = 16;  ///< Magic, version, checksum.
constexpr std::size_t chunkHeaderSize = 12; ///< Checksum, type, length.
constexpr std::string_view recordsChunk = "RECS";
/// The key of the fact that says how many warm passes the times are the medians of.
constexpr const char* repeatFact = "repeat";
/// Of the fact that is there if an accelerator's own events timed the ops that ran on it.
constexpr const char* clockFact = "clock";
/// Of the fact that counts the entries of the parameters that no op read, and which are therefore no nodes.
constexpr const char* unreadFact = "unread parameters";
/// The key of the fact that lists the kernels that the processor lacked, a line each: "oneDNN bfloat16".
constexpr const char* lackingFact = "lacking kernels";

enum class Record : std::uint8_t {
    Fact = 1,
    Note,
    Module,
    Schema,
    Site,
    Type,
    BeginLayer,
    EndLayer,
    Tensor,
    BeginOp,
    EndOp,
    Edge,
    Input,
    Output,
    Failure,
    End,
    Values,
    Statistics,
    Durations,
    Text, ///< A text for later fields to refer to, made of two others with a dot between, or of one.
    Mask,
    Compilation,
    Storage,
    Freed,
    Used,
    Scratch,
    Gradient,
    Sketch,
    Tangents,
    WroteNan,
    Resized,
    StandIn,
    Redistributes,
};

// What a recording may hold. The writer stops at the first, and cuts a text to the last.
constexpr std::size_t mostOps = 10'000'000;
constexpr std::size_t mostRecords = 10 * mostOps;
constexpr std::size_t mostListItems = 1'000'000;
constexpr std::size_t mostAxes = 1'000;
constexpr std::size_t longestText = 1'000'000;
/// Of the texts and lists in all records, once read: a byte in a file can stand for many in memory.
constexpr std::size_t mostBytesRead = std::size_t{4} << 30U;
constexpr std::size_t largestFile = std::size_t{2} << 30U;

/// The low bits of a value's first byte.
enum class ValueTag : std::uint8_t { None, False, True, Integer, Real, Complex, Text, Symbol, Tensor, List };
constexpr unsigned valueTagMask = 0x3F;
constexpr unsigned valueIsDefault = 0x40;
constexpr unsigned valueIsWritten = 0x80;
constexpr int maxListNesting = 16;

/// CRC-32, as zlib computes it.
std::uint32_t checksum(std::string_view bytes);
void appendWord(std::string& bytes, std::uint32_t word);
std::uint32_t wordAt(std::string_view bytes, std::size_t offset);

/// A chunk of this four-letter type, with its header.
std::string chunk(std::string_view type, std::string_view payload);

} // namespace fusescope::fsr
