#include "graph/layout/signposts.h"

#include "graph/layout/picking.h"
#include <deque>

namespace fusescope {
namespace {

constexpr double legibleScale = 0.55;
constexpr std::size_t mostSignposts = 400; ///< That are considered.
constexpr double signpostHeight = 15;

} // namespace

/// Outer layers go first, and a name that would cover another is left out.
void drawSignposts(const Scene& scene, const Theme& theme, Surface& surface, const Viewport& viewport) {
    const Font font = fontIn(theme, {11, true});
    const double scale = viewport.scale;
    std::vector<Rect> taken;
    std::deque<BoxId> pending(scale < legibleScale ? 1 : 0, BoxId(0));
    for (std::size_t seen = 0; !pending.empty() && seen < mostSignposts; ++seen, pending.pop_front()) {
        const BoxId id = pending.front();
        const Box& box = scene.view[id];
        const Rect at = scene.rect(id).moved({-viewport.area.x, -viewport.area.y});
        const Rect shown{at.x * scale, at.y * scale, at.width * scale, at.height * scale};
        if (shown.height > (box.kind == BoxKind::Region ? 1 : 2) * signpostHeight) {
            std::ranges::copy_if(
                childrenIn(scene, id, viewport.area, mostSignposts), std::back_inserter(pending),
                [&](BoxId child) { return scene.view[child].isFrame() || scene.view[child].contents; });
        }
        if (box.kind != BoxKind::OpenLayer && box.kind != BoxKind::ClosedLayer) {
            continue;
        }
        const Label label = labelOf(scene.view, id);
        const std::string text =
            label.count.empty() ? label.title.left : label.title.left + " " + label.count;
        const double width = textWidth(text, font) + 8;
        Rect sign{shown.centre().x - (width / 2), shown.centre().y - (signpostHeight / 2), width,
                  signpostHeight};
        const auto isFree = [&] {
            return std::ranges::none_of(taken, [&](const Rect& other) { return other.intersects(sign); });
        };
        if (box.isFrame()) {
            sign = {std::max(shown.x, 0.0) + 1, std::max(shown.y, 0.0) + 1, width, signpostHeight};
            sign.x -= width > shown.width ? width + 3 : 0; // Beside a frame that is too narrow for it.
            while (!isFree() && sign.y < std::max(shown.y, 0.0) + (3 * signpostHeight) &&
                   sign.bottom() + (2 * signpostHeight) < shown.bottom()) {
                sign.y += signpostHeight + 1;
            }
        } else if (width <= shown.width && shown.height >= signpostHeight + 2) {
            sign = shown.grown(-1);
        }
        if (isFree()) {
            taken.push_back(sign);
            surface.rect(sign, 3, theme.background, Stroke{mix(theme.background, theme.frame, 0.5), 0.8});
            surface.text({text, sign.centre() + Point{0, 4}, font, Ink::Text, Align::Centre}, {}, theme.text);
        }
    }
}

} // namespace fusescope
