#include "graph/layout/page.h"

#include "graph/core/text.h"

#include "graph/layout/legend.h"
#include <cmath>
#include <fmt/format.h>

namespace fusescope {
namespace {

constexpr Font captionFont{12};
constexpr Font headingFont{13, true};
constexpr double pageMargin = 14;
constexpr double headingHeight = 26;
constexpr double omissionsHeight = 16;
constexpr double captionLineHeight = 16;
/// A caption makes a narrow picture no wider than this, and wraps.
constexpr double widestForCaption = 560;

/// Draws elsewhere on another surface, and keeps the ids of two scenes apart.
class Shifted : public Surface {
public:
    Shifted(Surface& surface, Point by, std::string prefix)
        : surface_(surface), by_(by), prefix_(std::move(prefix)) {}

    void beginGroup(const std::function<Group()>& describe) override {
        surface_.beginGroup([&] {
            Group group = describe();
            group.id.insert(0, group.id.empty() ? "" : prefix_);
            return group;
        });
    }
    void endGroup() override { surface_.endGroup(); }
    void rect(const Rect& rect, double radius, std::optional<Colour> fill,
              std::optional<Stroke> stroke) override {
        surface_.rect(rect.moved(by_), radius, fill, stroke);
    }
    void path(const Path& path, Point origin, const Stroke& stroke) override {
        surface_.path(path, origin + by_, stroke);
    }
    void triangle(const std::array<Point, 3>& corners, Colour fill) override {
        surface_.triangle({corners[0] + by_, corners[1] + by_, corners[2] + by_}, fill);
    }
    void text(const TextRun& run, Point origin, Colour colour) override {
        surface_.text(run, origin + by_, colour);
    }

private:
    Surface& surface_;
    Point by_;
    std::string prefix_;
};

std::string headingOf(const Scene& scene, bool isSecond) {
    const bool isDiff = scene.view.options.changes ||
                        (scene.view.options.heat && scene.view.options.heat->kind == Heat::Kind::Error);
    const char* side = isDiff ? (isSecond ? "after: " : "before: ") : (isSecond ? "fused: " : "original: ");
    return printable(side + scene.view.graph->fact("model"));
}

double columnWidth(const Scene& scene, const Theme& theme) {
    return std::max(scene.bounds().width,
                    textWidth(headingOf(scene, false), fontIn(theme, headingFont)) + (2 * pageMargin));
}

Size pictureSize(const Page& page) {
    if (page.beside == nullptr) {
        return page.columns.size();
    }
    return {columnWidth(page.scene, page.theme) + columnWidth(*page.beside, page.theme),
            headingHeight + std::max(page.scene.bounds().height, page.beside->bounds().height)};
}

/// What was left out without being asked.
std::string omissionsOf(const View& view) {
    const Graph& graph = *view.graph;
    const auto hidden = std::ranges::count_if(graph.ops(), [&](NodeId op) {
        NodeId shown = op;
        while (shown && !view.boxOf(shown)) {
            shown = graph.parent(shown);
        }
        return !graph.op(op).folded && (shown ? view[view.boxOf(shown)].isFrame() : !view.options.only);
    });
    return "Left out to fit the page: the rows of parameters" +
           (hidden > 0 ? ", and " + plural(static_cast<std::size_t>(hidden), "view") + " or no-op" +
                             (hidden > 1 ? "s" : "")
                       : "");
}

std::vector<std::string> captionLines(const Page& page, double width) {
    return page.caption.empty()
               ? std::vector<std::string>()
               : wrapped(printable(page.caption), fontIn(page.theme, captionFont), width - (2 * pageMargin));
}

/// The picture with its legend and caption.
Size contentSize(const Page& page) {
    const Size picture = pictureSize(page);
    const double oneLine =
        textWidth(printable(page.caption), fontIn(page.theme, captionFont)) + (2 * pageMargin);
    const double width = std::ceil(std::max({picture.width, page.scene.view.options.isSpare ? 480.0 : 200.0,
                                             std::min(oneLine, widestForCaption)}));
    const double legend =
        drawLegend(page.scene, page.theme, nullptr, {}, width - (2 * pageMargin), Legend::Brief, page.beside);
    const auto lines = static_cast<double>(captionLines(page, width).size());
    return {width, std::ceil(picture.height + legend + (lines > 0 ? 8 + (lines * captionLineHeight) : 0) +
                             (page.scene.view.options.isSpare ? omissionsHeight : 0) + 10)};
}

bool isStrip(const Page& page) {
    const Size size = contentSize(page);
    return !page.scene.view.options.sideways && size.height > std::max(1000.0, 2.6 * size.width);
}

/// On paper, one more column, or turning a slide, must gain something: `turning` is what is left after that.
double scoreOf(const Page& page, std::size_t columns, double turning) {
    if (page.paper) {
        return (std::min(page.paperScale(), 1.0) * std::pow(0.94, columns) * turning) + (page.fits() ? 1 : 0);
    }
    return !page.fits() ? 0 : isStrip(page) ? 1 : 2;
}

} // namespace

Page Page::arranged(const std::optional<Paper>& sheet) const {
    constexpr std::size_t mostColumns = 12;
    const bool cuts =
        beside == nullptr && (sheet || (!scene.view.options.depth && scene.view.boxes.size() < 2000));
    std::optional<Page> best;
    double bestScore = 0;
    for (const Columns& way :
         cuts ? Columns::waysToCut(scene, sheet ? mostColumns : 6) : std::vector{Columns(scene)}) {
        for (const bool isTurned : {false, true}) {
            Page page{scene, theme, caption, beside, way};
            double turning = 1;
            if (sheet) {
                page.paper = isTurned ? Size{sheet->height, sheet->width} : Size{sheet->width, sheet->height};
                turning = sheet->turnsFreely ? 0.99 : 0.3;
            }
            const double score = scoreOf(page, way.count(), isTurned ? turning : 1);
            if (!best || score > bestScore) {
                best.emplace(std::move(page));
                bestScore = score;
            }
        }
    }
    return best.value_or(*this);
}

double Page::paperScale() const {
    constexpr double largest = 1.25;
    if (!paper) {
        return 1;
    }
    const Size content = contentSize(*this);
    const double inside = 0.97; // The picture has a margin of its own too.
    return std::min(
        {largest, inside * paper->width / content.width, inside * paper->height / content.height});
}

bool Page::fits() const {
    return paper ? paperScale() >= smallestPaperScale
                 : size().width <= usualRoom.width && size().height <= usualRoom.height;
}

std::string Page::warning() const {
    return !paper || fits() ? ""
                            : fmt::format("On this page the smallest text is {:.1f} points high. For 6 or "
                                          "more, use a larger page, or open fewer layers.",
                                          std::floor(10 * tagFont.size * paperScale()) / 10);
}

Size Page::size() const {
    return paper ? Size{paper->width / paperScale(), paper->height / paperScale()} : contentSize(*this);
}

void Page::draw(Surface& sheet, double scale) const {
    const Size whole = size();
    const Size page = contentSize(*this);
    sheet.rect({0, 0, whole.width, whole.height}, 0, theme.background, std::nullopt);
    Shifted surface(sheet, {(whole.width - page.width) / 2, (whole.height - page.height) / 2}, "");
    if (beside == nullptr) {
        columns.draw(scene, theme, surface, scale);
    } else {
        for (const Scene* side : {&scene, beside}) {
            const double left = side == beside ? columnWidth(scene, theme) : 0;
            const double width = columnWidth(*side, theme);
            surface.text({headingOf(*side, side == beside),
                          {left + (width / 2), headingHeight - 4},
                          headingFont,
                          Ink::Text,
                          Align::Centre},
                         {}, theme.text);
            Shifted shifted(surface, {left + ((width - side->bounds().width) / 2), headingHeight},
                            side == beside ? "after-" : "before-");
            drawScene(*side, theme, shifted, {side->bounds(), scale});
        }
    }
    const double bottom = pictureSize(*this).height;
    surface.beginGroup([] { return Surface::Group{"legend", "legend", ""}; });
    double legend = drawLegend(scene, theme, &surface, {pageMargin, bottom}, page.width - (2 * pageMargin),
                               Legend::Brief, beside);
    surface.endGroup();
    if (scene.view.options.isSpare) {
        legend += omissionsHeight;
        surface.text({omissionsOf(scene.view), {pageMargin, bottom + legend - 3}, {9.5}}, {},
                     theme.mutedText);
    }
    for (double baseline = bottom + legend + 18; const std::string& line : captionLines(*this, page.width)) {
        surface.text({line, {pageMargin, baseline}, captionFont}, {}, theme.text);
        baseline += captionLineHeight;
    }
}

} // namespace fusescope
