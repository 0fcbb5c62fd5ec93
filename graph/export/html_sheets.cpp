#include "graph/export/html_sheets.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {

std::size_t HtmlSheets::add(const Plate& plate, std::size_t place) {
    const View& view = plate.scene->view;
    // By offset, the one box that has all the ops of a layer, if one has.
    std::vector<BoxId> boxes(outline_.endOf(place) - place);
    for (std::size_t offset = boxes.size(); offset-- > 1;) {
        if (const NodeId id = outline_[place + offset]; recording_.isOp(id)) {
            boxes[offset] = plate.boxOf(id);
        } else {
            const std::vector<std::size_t> children = outline_.childrenOf(place + offset);
            const auto drawn = std::ranges::find_if(
                children, [&](std::size_t child) { return static_cast<bool>(boxes[child - place]); });
            const BoxId first = drawn != children.end() ? boxes[*drawn - place] : BoxId();
            const auto isWithFirst = [&](std::size_t child) {
                // A picture of one phase leaves the others' ops out.
                const bool isLeftOut =
                    recording_.isOp(outline_[child]) && !boxes[child - place] && recording_.isTrainingStep();
                return isLeftOut || boxes[child - place] == first;
            };
            const bool isFrameOfFold = first && view[first].copies > 1 && view[first].parent &&
                                       view[first].parent == plate.boxOf(id);
            boxes[offset] = !isFrameOfFold && std::ranges::all_of(children, isWithFirst) ? first : BoxId();
        }
    }
    std::map<std::size_t, std::vector<std::size_t>> homes;
    for (std::size_t offset = 1; offset < boxes.size();) {
        const NodeId id = outline_[place + offset];
        const BoxId box = boxes[offset] ? boxes[offset] : plate.boxOf(id);
        if (box && (boxes[offset] || view[box].isFrame())) {
            homes[box.index()].push_back(offset);
        }
        offset = boxes[offset] ? outline_.endOf(place + offset) - place : offset + 1;
    }
    const std::string svg = svgOf(*plate.scene, [&](BoxId box) {
        const std::size_t copies = view.copiesOf(box);
        return fmt::format(R"( data-box="{}")", box.index()) +
               (copies > 1 ? fmt::format(R"( data-copies="{}")", copies) : "");
    });
    json::Json sheet{{"svg", svg}, {"homes", homes}};
    if (recording_.isTrainingStep()) {
        sheet["phases"] = phasesNames.at(static_cast<std::size_t>(view.options.phases));
    }
    return sheets.add(sheet);
}

std::string HtmlSheets::svgOf(const Scene& scene, const std::function<std::string(BoxId)>& attributes) {
    const auto themed = [&](Theme theme) {
        theme.font = scene.view.options.style ? scene.view.options.style->font : "";
        return theme;
    };
    // Both themes draw the same shapes in the same order, and only their colours differ.
    Page page = Page{scene, themed(Theme::dark()), ""}.arranged(std::nullopt);
    std::vector<Colour> dark;
    inlineSvg(page, {[&](Colour colour) {
                         dark.push_back(colour);
                         return std::string();
                     },
                     attributes});
    page.theme = themed(Theme::light());
    std::size_t next = 0;
    const auto variableFor = [&](Colour light) {
        const std::pair pair(light, dark.at(next++));
        if (!pairs_.contains(pair)) {
            pairs_[pair] = palette.add(json::Json::array({hexText(pair.first), hexText(pair.second)}));
        }
        return fmt::format("var(--c{})", pairs_.at(pair));
    };
    return inlineSvg(page, {variableFor, attributes});
}

} // namespace fusescope
