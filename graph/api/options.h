// The options of pictures and plans, as the command line and Python give them. What can be checked without a
// recording is checked before one is made.
#pragma once

#include "graph/analysis/cost_rows.h"
#include "graph/api/choices.h"
#include "graph/api/formats.h"

#include <optional>
#include <string>
#include <vector>

namespace fusescope {

/// Reads a whole number or "all". These all throw UsageError.
std::uint32_t parseDepth(const std::string& text);
ColourBy parseColourBy(const std::string& name);
GroupBy parseGroupBy(const std::string& name);
Phases parsePhases(const std::string& name);
/// "24GB", "23.5 GiB", "500M" or a number of bytes.
double parseBytes(const std::string& text);

constexpr auto paperNames = std::to_array<std::string_view>({"a4", "letter", "16:9"});
/// One of those, or "WxH" in points.
Paper parsePaper(const std::string& text);

struct StyleOptions {
    std::string file;
    std::string text; ///< A style file's content, in place of one.
    // These two override the style's own.
    std::string theme;
    std::string caption;
};

/// Throws Error if the style cannot be read.
ViewOptions withStyle(ViewOptions view, const StyleOptions& options);

struct PlanOptions {
    std::vector<std::string> rules;
    std::vector<std::string> groups; ///< As parseGroup reads them.
    std::string plan;                ///< A file.
};

class Chooser {
public:
    explicit Chooser(PlanOptions options = {});

    [[nodiscard]] Choices choose(const std::shared_ptr<const Graph>& recording, const Warn& warn) const;
    /// Whether the user named a plan or a group.
    [[nodiscard]] bool isExplicit() const { return file_ || !options_.groups.empty(); }

private:
    PlanOptions options_;
    std::optional<PlanFile> file_;
};

} // namespace fusescope
