// What `export`, `summary` and `diff` make of open recordings.
#pragma once

#include "graph/api/comparing.h"
#include "graph/api/illustrator.h"
#include "graph/api/options.h"
#include "graph/export/summary.h"

namespace fusescope {

/// What the calling program brings to these functions.
struct Services {
    Warn warn;
    Painter paint;
    CommandLine layoutProgram;
};

/// What to tell whoever opens this recording: its gaps, its first NaN, and axes that clash.
void warnAbout(const Graph& recording, const Warn& warn);

// These lay the picture out at once, and return what writes it. The recordings must outlive that.

/// With a plan or a group, and no outlines, the picture is fused.
Writer exportOf(const Format& format, const std::shared_ptr<const Graph>& recording, PictureOptions options,
                const Chooser& chooser, const Services& services);
Writer diffPictureOf(const Format& format, const std::shared_ptr<const Graph>& before,
                     const std::shared_ptr<const Graph>& after, const Differences& differences,
                     ViewOptions view, bool withSource, const Services& services);

/// Throws UsageError if the file's format cannot show a diff.
const Format& diffFormatOf(std::string_view path);

enum class ReportForm : std::uint8_t { Text, Json, Csv };

void writeSummary(Output& out, ReportForm form, const std::shared_ptr<const Graph>& recording,
                  SummaryOptions options, const Chooser& chooser, const Warn& warn);

} // namespace fusescope
