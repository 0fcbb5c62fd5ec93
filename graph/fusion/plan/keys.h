// Names for ops and candidates that survive recording again, at other sizes too.
#pragma once

#include "graph/core/node_maps.h"

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace fusescope {

struct OpName {
    std::string layer;
    std::uint32_t call = 0;
    std::uint32_t position = 0; ///< Among the ops of its name in that call.
    std::string op;

    auto operator<=>(const OpName&) const = default;
};

/// A hash of a candidate's rule and of the names of its ops.
enum class CandidateKey : std::uint64_t {};

/// Sixteen hexadecimal digits.
std::string keyText(CandidateKey key);
/// Throws UsageError for any other text.
CandidateKey parseKey(std::string_view text);

class OpNames {
public:
    explicit OpNames(const Graph& recording);

    [[nodiscard]] OpName of(RecordedId op) const;
    /// `twin` counts the earlier candidates with the same rule and ops, as when a group is given twice.
    [[nodiscard]] CandidateKey keyOf(std::string_view rule, std::span<const RecordedId> ops,
                                     std::size_t twin) const;

private:
    const Graph& recording_;
    ByOp<std::uint32_t> positions_;
};

} // namespace fusescope
