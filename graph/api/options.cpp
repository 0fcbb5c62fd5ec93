#include "graph/api/options.h"

#include "graph/core/error.h"
#include "graph/core/text.h"
#include "graph/view/style_file.h"
#include "graph/view/theme.h"

#include <algorithm>
#include <charconv>
#include <format>

namespace fusescope {

std::uint32_t parseDepth(const std::string& text) {
    std::uint32_t depth = ViewOptions::allDepths;
    const char* end = std::to_address(text.end());
    if (text != "all" && (text.empty() || std::from_chars(text.data(), end, depth).ptr != end)) {
        throw UsageError(std::format("--depth: '{}' is not a whole number from 0 up, or 'all'.", text), "");
    }
    return depth;
}

ColourBy parseColourBy(const std::string& name) {
    const auto* found = std::ranges::find(colourByNames, name);
    if (found == colourByNames.end()) {
        throw UsageError(
            std::format("Cannot colour by '{}'.", name),
            std::format("Use one of: {}.", join({colourByNames.begin(), colourByNames.end()}, ", ")));
    }
    return static_cast<ColourBy>(found - colourByNames.begin());
}

ViewOptions withStyle(ViewOptions view, const StyleOptions& options) {
    Style style = !options.file.empty()   ? parseStyle(readFile(options.file), options.file)
                  : !options.text.empty() ? parseStyle(options.text, "style")
                                          : Style();
    if (!options.theme.empty()) {
        Theme::named(style.theme = options.theme);
    }
    if (!options.caption.empty()) {
        style.caption = options.caption;
    }
    view.style = std::make_shared<const Style>(std::move(style));
    return view;
}

Chooser::Chooser(PlanOptions options) : options_(std::move(options)) {
    rulesNamed(options_.rules);
    if (!options_.plan.empty()) {
        file_ = PlanFile::parse(readFile(options_.plan), options_.plan);
    }
}

Choices Chooser::choose(const std::shared_ptr<const Graph>& recording, const Warn& warn) const {
    constexpr std::size_t mostMisfits = 8;
    std::vector<Group> added;
    added.reserve(options_.groups.size());
    for (const std::string& text : options_.groups) {
        added.push_back(parseGroup(*recording, text));
    }
    std::vector<std::string> misfits;
    Choices choices = Choices::find(recording, options_.rules, file_ ? &*file_ : nullptr, misfits);
    if (file_) {
        requireSomeFit(*file_, options_.plan, misfits);
    }

    std::ranges::for_each(misfits | std::views::take(mostMisfits), warn);
    if (misfits.size() > mostMisfits) {
        warn(std::format("{} more of the plan are left out.", misfits.size() - mostMisfits));
    }
    if (!added.empty()) {
        const std::vector<Group> saved = choices.fusions->groups;
        added.insert(added.begin(), saved.begin(), saved.end());
        choices.replaceGroups(recording, added);
    }
    return choices;
}

} // namespace fusescope
