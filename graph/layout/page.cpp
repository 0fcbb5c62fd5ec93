#include "graph/layout/page.h"

#include "graph/core/text.h"

#include "graph/layout/legend.h"
#include <cmath>

namespace fusescope {
namespace {

constexpr Font captionFont{12};
constexpr Font headingFont{13, true};
constexpr double pageMargin = 14;
constexpr double headingHeight = 26;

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

std::string headingOf(const Scene& scene, bool isAfter) {
    return printable((isAfter ? "after: " : "before: ") + scene.view.graph->fact("model"));
}

double columnWidth(const Scene& scene, const Theme& theme) {
    return std::max(scene.bounds().width,
                    textWidth(headingOf(scene, false), fontIn(theme, headingFont)) + (2 * pageMargin));
}

Size pictureSize(const Page& page) {
    if (page.beside == nullptr) {
        return {page.scene.bounds().width, page.scene.bounds().height};
    }
    return {columnWidth(page.scene, page.theme) + columnWidth(*page.beside, page.theme),
            headingHeight + std::max(page.scene.bounds().height, page.beside->bounds().height)};
}

} // namespace

Size Page::size() const {
    const Size picture = pictureSize(*this);
    const double width = std::max(
        {picture.width, 200.0, textWidth(printable(caption), fontIn(theme, captionFont)) + (2 * pageMargin)});
    const double legend = drawLegend(scene, theme, nullptr, {}, width - (2 * pageMargin));
    return {std::ceil(width), std::ceil(picture.height + legend + (caption.empty() ? 0 : 24) + 10)};
}

void Page::draw(Surface& surface, double scale) const {
    const Size page = size();
    surface.rect({0, 0, page.width, page.height}, 0, theme.background, std::nullopt);
    if (beside == nullptr) {
        drawScene(scene, theme, surface, {scene.bounds(), scale});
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
    const double legend =
        drawLegend(scene, theme, &surface, {pageMargin, bottom}, page.width - (2 * pageMargin));
    surface.endGroup();
    if (!caption.empty()) {
        surface.text({printable(caption), {pageMargin, bottom + legend + 18}, captionFont}, {}, theme.text);
    }
}

} // namespace fusescope
