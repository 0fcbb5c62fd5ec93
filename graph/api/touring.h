// Gathers what the HTML export needs of a recording and its fusions.
#pragma once

#include "graph/api/illustrator.h"
#include "graph/export/tour.h"

namespace fusescope {

/// Its first picture is the one that the options ask for.
Tour tourOf(const std::shared_ptr<const Graph>& recording, const PictureOptions& options,
            const Choices& choices, const CommandLine& layoutProgram);

} // namespace fusescope
