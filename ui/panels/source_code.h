// The lines around an op's source, and the user's editor.
#pragma once

#include "graph/core/source_lines.h"

#include <QString>

namespace fusescope {

/// The line with its neighbours, as rich text. Empty if the file is not here.
QString contextOf(const Site& site);

/// Code as rich text.
QString listingOf(const std::string& code);

/// Starts $FUSESCOPE_EDITOR, in which {file} and {line} are filled in, or else an editor that is
/// installed. Returns false if there is none.
bool openInEditor(const Site& site);

} // namespace fusescope
