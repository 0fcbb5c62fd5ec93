// A rewrite as a line of Python, for those who would rather edit their source than ship a fused module.
#pragma once

#include "graph/fusion/plan/stage.h"

namespace fusescope {

struct SourceEdit {
    enum class Kind : std::uint8_t {
        Expression, ///< It takes the place of the candidate's ops.
        Setup,      ///< A statement that changes a layer, `self`, once its weights are loaded.
        Switch,     ///< An option of the library whose code it is.
    };

    Kind kind = Kind::Expression;
    std::string code;
    std::vector<std::pair<std::string, RecordedId>> names; ///< The tensors or the layer that the code names.
    /// The ops that it replaces on earlier lines that must stay, since they make its tensors.
    std::vector<RecordedId> onKeptLines;
    std::optional<double> dropout; ///< The rate of one that was off, and that the code leaves out.
};

bool isIdentifier(std::string_view name);

/// Null if plain torch cannot say it, or it builds on another rewrite.
std::shared_ptr<const SourceEdit> spell(const Stage& stage, const Match& match);

} // namespace fusescope
