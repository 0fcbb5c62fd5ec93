#include "graph/export/html.h"

#include "embedded/pageMarkup.h"
#include "embedded/pageScript.h"
#include "embedded/pageStyles.h"
#include "graph/analysis/nans.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/export/compile_report.h"
#include "graph/export/explaining.h"
#include "graph/export/html_items.h"
#include "graph/export/html_sheets.h"
#include "graph/export/report.h"
#include "graph/export/structures.h"
#include "graph/view/layer_tree.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {
namespace {

using json::Json;

class HtmlData {
public:
    explicit HtmlData(const Tour& tour)
        : tour_(tour), graph_(*tour.recording), findings_(graph_),
          outline_(graph_, onlyLayer(graph_, tour.view)),
          structures_(graph_, outline_, findings_.axes, tour.regions),
          items_(graph_, outline_, findings_, tour.withSource), sheets_(graph_, outline_) {
        for (const Tour::Look& look : tour.looks) {
            first_.push_back(sheets_.add(look.first, 0));
        }
        addSeries();
        addReport();
        rows_.add(items_.itemAt(0));
        std::size_t depth = 0;
        for (std::vector<std::size_t> level{0}; !level.empty() && leftOut.empty(); ++depth) {
            kept_ = {rows_.size(), insides_.size(), items_.kinds.size(), items_.sites.size(),
                     sheets_.sheets.size()};
            if (!addLevel(level)) {
                leftOut = fmt::format(
                    "To stay under {}, the file leaves out {}. Export one layer with --layer to see more of "
                    "it.",
                    bytesText(static_cast<double>(tour.limit)),
                    depth < 2 ? "all but its first picture"
                              : fmt::format("what is more than {} deep", plural(depth - 1, "level")));
            }
        }
        if (leftOut.empty()) {
            kept_.fill(std::numeric_limits<std::uint32_t>::max());
        }
    }

    [[nodiscard]] std::string text() const {
        const Style* style = tour_.view.style.get();
        const auto orEmpty = [&](std::string Style::* field) {
            return style != nullptr ? printable(style->*field) : "";
        };
        std::string all = json::text(
            {{"title", printable(graph_.fact("model"))},
             {"caption", orEmpty(&Style::caption)},
             {"font", orEmpty(&Style::font)},
             {"theme", orEmpty(&Style::theme)},
             {"colourBy", colourByNames.at(static_cast<std::size_t>(tour_.view.colourBy))},
             {"looks", json::arrayOf(tour_.looks, [](const Tour::Look& look) { return look.title; })},
             {"firstLook", tour_.firstLook},
             {"first", first_},
             {"times", timesText(graph_)},
             {"warnings", warnings()},
             {"regionsTitle", tour_.regionsTitle},
             {"series", series_},
             {"report", report_},
             {"kernels", kernels_},
             {"memory", memory_}});
        all.pop_back();
        const std::array<std::pair<const char*, const Shelved*>, 5> levelled{{{"items", &rows_},
                                                                              {"insides", &insides_},
                                                                              {"kinds", &items_.kinds},
                                                                              {"sites", &items_.sites},
                                                                              {"sheets", &sheets_.sheets}}};
        for (std::size_t i = 0; const auto& [name, shelved] : levelled) {
            all += fmt::format(",\n\"{}\":{}", name, shelved->text(kept_.at(i++)));
        }
        return all + fmt::format(",\n\"codes\":{},\n\"stories\":{},\n\"palette\":{}}}",
                                 items_.codes.text(items_.codes.size()), stories_.text(stories_.size()),
                                 sheets_.palette.text(sheets_.palette.size()));
    }

    std::string leftOut;

private:
    [[nodiscard]] Json warnings() const {
        Json all = Json::array();
        const auto add = [&](const std::string& text, NodeId about) {
            const NodeId shown = about && graph_.isTensor(about) ? readerOf(graph_, about) : about;
            all.push_back(Json::array({printable(text), outline_.placeOf(shown)}));
        };
        if (const auto& failure = graph_.info().failure) {
            add(failureText(graph_), failure->node);
        }
        for (const Warning& warning : warningsOf(graph_, findings_.axes)) {
            add(warning.text, warning.about);
        }
        if (!leftOut.empty()) {
            add(leftOut, {});
        }
        return all;
    }

    [[nodiscard]] std::size_t bytes() const {
        constexpr std::size_t aroundData = 64'000;
        return aroundData + seriesBytes_ + reportBytes_ + items_.codes.bytes() + stories_.bytes() +
               rows_.bytes() + insides_.bytes() + items_.kinds.bytes() + items_.sites.bytes() +
               sheets_.sheets.bytes();
    }

    /// Adds the pictures of these layers and the items in them, and puts the next level in their place.
    /// Returns false if that is too much.
    bool addLevel(std::vector<std::size_t>& level) {
        std::vector<std::size_t> next;
        for (const std::size_t layer : level) {
            const std::vector<std::size_t> children = outline_.childrenOf(layer);
            for (const std::size_t child : children) {
                rows_.add(items_.itemAt(child));
                if (bytes() > tour_.limit) {
                    return false;
                }
                if (graph_.isLayer(outline_[child])) {
                    next.push_back(child);
                }
            }
            if (layer > 0 ? findings_.costs[outline_[layer]].ops > 1 : children.size() > 1) {
                insides_.add({layer, sheetsOf(layer)});
            }
            if (bytes() > tour_.limit) {
                return false;
            }
        }
        level = std::move(next);
        return true;
    }

    /// By look. A layer that is fused away has none.
    const Json& sheetsOf(std::size_t layer) {
        // A style's rules may single out a layer by its path or its id.
        const Style* style = tour_.view.style.get();
        const auto hasRules = [](const StyleRules& rules) {
            return !rules.general.empty() || !rules.byNode.empty();
        };
        const bool shares = layer > 0 && !tour_.hasOwnColours &&
                            (style == nullptr || (!hasRules(style->nodes) && !hasRules(style->edges)));
        Json& indices = drawn_[shares ? structures_.of(layer) : layer];
        for (const Tour::Look& look : tour_.looks | std::views::drop(indices.size())) {
            const Plate plate = look.inside(outline_[layer]);
            indices.push_back(plate.scene ? Json(sheets_.add(plate, layer)) : Json());
        }
        return indices;
    }

    /// Kernels get a third of the room at most, and those that do not fit are named alone.
    void addReport() {
        Sections sections = tour_.report;
        if (tour_.changes) {
            sections.push_back(*tour_.changes);
            items_.addChanges(tour_.changes->notes);
        }
        append(sections, explainRecording(graph_, findings_));
        report_ = items_.jsonOf(sections);
        const auto& compiled = findings_.compiled;
        for (std::size_t launch = 0; compiled && launch < compiled->launches.size(); ++launch) {
            const Sections excuse{{"Left out", {{"", "It did not fit this file."}}}};
            const bool fits = reportBytes_ + items_.codes.bytes() < tour_.limit / 3;
            kernels_.push_back(
                {{"name", printable(compiled->kernelOf(launch).name)},
                 {"sections", items_.jsonOf(fits ? kernelSections(*compiled, launch) : excuse)}});
            reportBytes_ += json::text(kernels_.back()).size();
        }
        if (const auto& training = findings_.memory.training) {
            constexpr std::size_t mostBars = 120;
            for (const std::size_t position : highestOfEach(training->total, mostBars)) {
                const BytesByUse bytes = training->at(position);
                memory_.push_back(
                    {outline_.placeOf(graph_.ops()[position]), json::arrayOf(usesInOrder, [&](Use use) {
                         return json::countOf(bytes.at(static_cast<std::size_t>(use)));
                     })});
            }
        }
    }

    /// They get a quarter of the room at most. Those that do not fit are counted.
    void addSeries() {
        constexpr std::size_t mostDrawn = 60;
        const auto hasRoom = [&] { return seriesBytes_ + stories_.bytes() < tour_.limit / 4; };
        for (const Tour::Series& series : tour_.series) {
            Json members = Json::array();
            std::size_t count = 0;
            for (const std::size_t index : series.regions) {
                const Region& region = tour_.regions[index];
                std::vector<std::size_t> places;
                std::ranges::transform(region.ops, std::back_inserter(places),
                                       [&](NodeId op) { return outline_.placeOf(op); });
                if (std::ranges::count(places, 0U) == 0 && (++count == 1 || hasRoom())) {
                    members.push_back({stories_.add(printable(region.story)), places});
                    seriesBytes_ += json::text(members.back()).size();
                }
            }
            if (count == 0) {
                continue;
            }
            Json drawings = Json::array();
            if (series_.size() < mostDrawn && hasRoom()) {
                for (const auto& [caption, scene] : series.drawings()) {
                    drawings.push_back(
                        Json::array({caption, sheets_.svgOf(scene, [](BoxId) { return std::string(); })}));
                }
            }
            seriesBytes_ += json::text(drawings).size() + 200;
            const Region& first = tour_.regions[series.regions.front()];
            series_.push_back({{"label", printable(first.label)},
                               {"note", printable(first.note)},
                               {"state", std::array{"proposed", "fused", "blocked"}.at(
                                             static_cast<std::size_t>(first.state))},
                               {"where", printable(series.where)},
                               {"advice", json::arrayOf(series.advice, printable)},
                               {"count", count},
                               {"members", members},
                               {"drawings", drawings}});
        }
    }

    const Tour& tour_;
    const Graph& graph_;
    Findings findings_;
    Outline outline_;
    Structures structures_;
    HtmlItems items_;
    HtmlSheets sheets_;
    Shelved rows_;
    Shelved insides_;
    Shelved stories_;
    Json series_ = Json::array();
    std::size_t seriesBytes_ = 0;
    Json report_;
    Json kernels_ = Json::array();
    Json memory_ = Json::array();
    std::size_t reportBytes_ = 0;
    std::vector<std::size_t> first_;
    std::unordered_map<std::size_t, Json> drawn_; ///< By structure.
    std::array<std::size_t, 5> kept_{}; ///< How much of each array belongs to levels that are whole.
};

/// Only these two can end a script element, or make a browser read past its end. They occur only in strings.
std::string safeInScript(std::string_view data) {
    std::string safe;
    for (std::size_t i = 0; i < data.size(); ++i) {
        const std::string_view rest = data.substr(i);
        safe += rest.starts_with("</") ? "<\\" : rest.starts_with("<!") ? "\\u003c" : rest.substr(0, 1);
    }
    return safe;
}

} // namespace

std::string writeHtml(Output& out, const Tour& tour) {
    const HtmlData data(tour);
    out += embedded::pageMarkup;
    out += fmt::format("<style>\n{}</style>\n<script type=\"application/json\" "
                       "id=\"data\">{}</script>\n<script>\n{}start();\n</script>\n",
                       embedded::pageStyles, safeInScript(data.text()), embedded::pageScript);
    return data.leftOut;
}

} // namespace fusescope
