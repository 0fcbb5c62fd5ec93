#include "graph/layout/text_layout.h"

#include "graph/core/text.h"
#include "resources/font_metrics.h"

#include <cmath>

namespace fusescope {
namespace {

struct Fonts {
    Font title;
    Font plain;
    Font small;
    Font badge;
};

Fonts fontsOf(const Label& label) {
    const bool other = label.otherFont;
    return {{12, true, other}, {10.5, false, other}, {9.5, false, other}, {10.5, true, other}};
}

constexpr double columnGap = 14;
constexpr double badgeHeight = 16;

double advanceOf(char32_t point, bool bold) {
    if (point >= ' ' && point <= '~') {
        return (bold ? font::semiBoldAdvances : font::regularAdvances)[point - ' '];
    }
    if (point == U'·') {
        return 350;
    }
    if (point == U'×' || point == U'–') {
        return 600;
    }
    // Other scripts come from whatever font has them. CJK is one em wide, and emoji are wider.
    if (point < 0x2000) {
        return 760;
    }
    return point < 0x1F000 ? 1000 : 1300;
}

double badgeWidth(const Label& label) {
    return label.count.empty() ? 0 : textWidth(label.count, fontsOf(label).badge) + 10;
}

void addBadge(TextLayout& layout, const Label& label, double x, double baseline) {
    if (!label.count.empty()) {
        layout.badge = {x, baseline - 12, badgeWidth(label), badgeHeight};
        layout.runs.push_back({label.count,
                               {layout.badge->centre().x, baseline - 0.3},
                               fontsOf(label).badge,
                               Ink::OnBadge,
                               Align::Centre});
    }
}

/// The chip begins with a square for its sign.
TextLayout layOutChip(const Label& label) {
    const Font font{10, true, label.otherFont};
    const std::string text = label.count.empty() ? label.title.left : label.title.left + " " + label.count;
    const Rect chip{0, 0, badgeHeight + 3 + textWidth(text, font) + 4, badgeHeight + 2};
    TextLayout layout{
        {chip.width, chip.height}, {{text, {badgeHeight + 3, 12.5}, font, Ink::OnBadge}}, {}, chip};
    for (const std::string& note : split(label.note, '\n')) {
        layout.runs.push_back({note, {2, layout.size.height + 10.5}, fontsOf(label).small, Ink::Region});
        layout.size = {std::max(layout.size.width, textWidth(note, fontsOf(label).small) + 2),
                       layout.size.height + 12};
    }
    return layout;
}

} // namespace

double textWidth(std::string_view text, Font font) {
    constexpr double slack = 1.04;
    double thousandths = 0;
    for (std::size_t position = 0; position < text.size();) {
        const double advance = advanceOf(nextCodePoint(text, position), font.bold);
        thousandths += font.other ? std::max(advance * 1.15, 600.0) : advance;
    }
    return thousandths / 1000 * font.size * slack;
}

std::vector<std::string> wrapped(std::string_view text, Font font, double width) {
    std::vector<std::string> lines;
    for (const std::string& paragraph : split(text, '\n')) {
        lines.emplace_back();
        for (std::size_t position = 0; position < paragraph.size();) {
            const std::size_t start = position;
            nextCodePoint(paragraph, position);
            std::string& line = lines.back();
            const std::size_t before = line.size();
            line.append(paragraph, start, position - start);
            if (before > 0 && textWidth(line, font) > width) {
                const std::size_t space = line.rfind(' ');
                std::string rest = line.substr(space != std::string::npos ? space + 1 : before);
                line.resize(std::min(space, before));
                lines.push_back(std::move(rest));
            }
        }
    }
    return lines;
}

TextLayout layOutLabel(const Label& label) {
    const Fonts fonts = fontsOf(label);
    const bool isMinor =
        label.look == Look::MinorOp || label.look == Look::Tensor || label.look == Look::Param;
    const double inset = label.look == Look::Terminal ? 14 : 10;
    const double margin = isMinor ? 3.5 : 6;
    TextLayout layout;
    double y = margin;
    double width = 0;
    const auto addLine = [&](const Line& line, Font left, Ink ink, Font right, double height, double extra) {
        if (line.left.empty() && line.right.empty()) {
            return;
        }
        const double baseline = y + (height / 2) + (left.size * 0.35);
        const double gap = line.left.empty() || line.right.empty() ? 0 : columnGap;
        width = std::max(width, textWidth(line.left, left) + extra + gap + textWidth(line.right, right));
        layout.runs.push_back({line.left, {inset, baseline}, left, ink});
        layout.runs.push_back({line.right, {0, baseline}, right, Ink::Muted, Align::Right});
        y += height;
    };

    const Font heading = isMinor ? fonts.plain : fonts.title;
    addLine(label.title, heading, label.look == Look::MinorOp ? Ink::Muted : Ink::Text,
            isMinor ? fonts.small : fonts.plain, isMinor && label.count.empty() ? 14 : 16,
            label.count.empty() ? 0 : badgeWidth(label) + 6);
    addBadge(layout, label, inset + textWidth(label.title.left, heading) + 5, margin + 12.2);
    addLine(label.details, fonts.plain, Ink::Muted, fonts.plain, 14, 0);
    addLine({label.figure, ""}, fonts.badge, Ink::Text, fonts.plain, 14, 0);
    if (!label.note.empty()) {
        layout.note = {inset - 3, y, textWidth(label.note, fonts.badge) + 6, 15};
    }
    addLine({label.note, ""}, fonts.badge, label.isBlocked ? Ink::Blocked : Ink::Region, fonts.plain, 15, 0);
    if (!label.rows.empty()) {
        layout.ruleY = y + 3;
        y += 6;
        for (const Line& row : label.rows) {
            addLine(row, fonts.small, Ink::Muted, fonts.small, 12, 0);
        }
        y -= isMinor ? 0 : 2;
    }
    addLine({label.warning, ""}, fonts.badge, Ink::Warning, fonts.plain, 15, 0);

    // Boxes come in few widths, so that a column of them looks even.
    const bool isCard = label.look == Look::Op || label.look == Look::Layer;
    const double step = isCard ? 24 : 2;
    width = std::max(std::ceil((width + (2 * inset)) / step) * step,
                     isCard && layout.runs.size() > 2 ? 168.0 : 36.0);
    layout.size = {width, y + margin + (label.look == Look::Layer ? 5 : 0)};
    std::erase_if(layout.runs, [](const TextRun& run) { return run.text.empty(); });
    for (TextRun& run : layout.runs) {
        run.at.x = run.align == Align::Right ? width - inset : run.at.x;
    }
    return layout;
}

TextLayout layOutTitle(const Label& label, bool stacked) {
    if (label.look == Look::Region) {
        return layOutChip(label);
    }
    constexpr double baseline = 12;
    TextLayout layout{.runs = {{label.title.left, {0, baseline}, fontsOf(label).title}}};
    double x = textWidth(label.title.left, fontsOf(label).title);
    addBadge(layout, label, x + 5, baseline);
    x += label.count.empty() ? 0 : badgeWidth(label) + 5;
    layout.size = {x, badgeHeight};
    for (const auto& [text, ink] :
         {std::pair{label.title.right, Ink::Muted}, {label.warning, Ink::Warning}}) {
        if (!text.empty()) {
            const Point at =
                stacked ? Point{0, layout.size.height + 10} : Point{layout.size.width + 7, baseline};
            layout.runs.push_back({text, at, fontsOf(label).plain, ink});
            layout.size = {std::max(layout.size.width, at.x + textWidth(text, fontsOf(label).plain)),
                           std::max(layout.size.height, at.y + 3)};
        }
    }
    return layout;
}

} // namespace fusescope
