#include "graph/api/options.h"

#include "graph/core/error.h"
#include "graph/core/text.h"
#include "graph/view/style_file.h"
#include "graph/view/theme.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fmt/format.h>

namespace fusescope {
namespace {

template <class Choice>
Choice choiceNamed(const std::string& name, std::span<const std::string_view> names, std::string_view verb) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
        throw UsageError(fmt::format("Cannot {} by '{}'.", verb, name),
                         fmt::format("Use one of: {}.", join({names.begin(), names.end()}, ", ")));
    }
    return static_cast<Choice>(found - names.begin());
}

} // namespace

std::uint32_t parseDepth(const std::string& text) {
    std::uint32_t depth = ViewOptions::allDepths;
    const char* end = std::to_address(text.end());
    if (text != "all" && (text.empty() || std::from_chars(text.data(), end, depth).ptr != end)) {
        throw UsageError(fmt::format("--depth: '{}' is not a whole number from 0 up, or 'all'.", text), "");
    }
    return depth;
}

ColourBy parseColourBy(const std::string& name) {
    return choiceNamed<ColourBy>(name, colourByNames, "colour");
}

GroupBy parseGroupBy(const std::string& name) {
    return choiceNamed<GroupBy>(name, groupByNames, "add up");
}

Phases parsePhases(const std::string& name) {
    return choiceNamed<Phases>(name, phasesNames, "choose a phase");
}

double parseBytes(const std::string& text) {
    double amount = 0;
    const char* end = std::to_address(text.end());
    const std::string unit =
        lowered(std::string(trimmed(std::string_view(std::from_chars(text.data(), end, amount).ptr, end))));
    for (int power = 0; const std::string prefix : {"", "k", "m", "g", "t"}) {
        if (amount > 0 && std::isfinite(amount) &&
            (unit == prefix || unit == prefix + "b" || unit == prefix + "ib")) {
            return amount * std::pow(unit.ends_with("ib") ? 1024 : 1000, power);
        }
        ++power;
    }
    throw UsageError(fmt::format("'{}' is not an amount of memory.", text),
                     "Write one such as 24GB or 512MiB.");
}

Paper parsePaper(const std::string& text) {
    constexpr auto papers = std::to_array<Paper>({{595, 842, true}, {612, 792, true}, {960, 540, false}});
    const std::string name = lowered(withPlainCrosses(text));
    if (const auto* found = std::ranges::find(paperNames, name); found != paperNames.end()) {
        return papers.at(static_cast<std::size_t>(found - paperNames.begin()));
    }
    std::vector<double> sides;
    for (const std::string& side : split(name, 'x')) {
        double points = 0;
        const char* end = std::to_address(side.end());
        sides.push_back(std::from_chars(side.data(), end, points).ptr == end ? points : 0);
    }
    if (sides.size() != 2 ||
        !std::ranges::all_of(sides, [](double side) { return side >= 72 && side <= 14400; })) {
        throw UsageError(
            fmt::format("'{}' is not a page.", text),
            "Use a4, letter, 16:9, or a width and a height from 72 to 14400 points, such as 500x700.");
    }
    return {sides[0], sides[1]};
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
        warn(fmt::format("{} more of the plan are left out.", misfits.size() - mostMisfits));
    }
    if (!added.empty()) {
        const std::vector<Group> saved = choices.fusions->groups;
        added.insert(added.begin(), saved.begin(), saved.end());
        choices.replaceGroups(recording, added);
    }
    return choices;
}

} // namespace fusescope
