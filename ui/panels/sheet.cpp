#include "ui/panels/sheet.h"

#include "graph/core/text.h"
#include "ui/panels/source_code.h"

#include <QPalette>
#include <array>
#include <utility>

namespace fusescope {

QString plain(std::string_view text) {
    constexpr std::size_t longest = 4000;
    return QString::fromStdString(printable(text.substr(0, longest)));
}

QString escaped(std::string_view text) {
    return plain(text).toHtmlEscaped().replace('\n', "<br>");
}

QString link(Target target, std::size_t number, std::string_view text) {
    return QString("<a href='") + static_cast<char>(target) + QString::number(number) + "'>" + escaped(text) +
           "</a>";
}

Sheet::Sheet(std::string_view title, std::string_view subtitle)
    : html_("<h3>" + escaped(title) + "</h3><p class='muted'>" + escaped(subtitle) +
            "</p><table width='100%' cellspacing='0' cellpadding='2'>") {}

void Sheet::add(const Sections& sections) {
    for (const auto& [title, notes] : sections) {
        section(title);
        for (const Note& note : notes) {
            const std::string first = note.text.substr(0, note.text.find('\n'));
            const QString head = note.launch ? link(Target::Kernel, *note.launch, first)
                                 : note.node ? link(Target::Recorded, note.node.index(), first)
                                             : escaped(first);
            const QString html =
                head + "<span class='muted'>" + escaped(note.text.substr(first.size())) + "</span>";
            note.isCode ? wide(listingOf(note.text)) : richRow(note.name, html);
        }
    }
}

void Sheet::section(std::string_view title) {
    heading_ = escaped(title);
    rows_ = 0;
}

void Sheet::richRow(std::string_view name, const QString& html) {
    constexpr std::size_t longestName = 14; // Of those that fit their column.
    if (!html.isEmpty() && name.size() > longestName && name.find(' ') > longestName) {
        wide("<span class='muted'>" + escaped(name) + "</span><p class='below'>" + html + "</p>");
    } else if (!html.isEmpty()) {
        const bool isWord =
            name.size() < 14 && name.find(' ') == std::string_view::npos; // Qt would break it.
        addCells(
            QString(isWord ? "<td class='muted name' style='white-space:pre'>" : "<td class='muted name'>") +
            escaped(name) + "</td><td width='72%'>" + html + "</td>");
    }
}

void Sheet::wide(const QString& html) {
    if (!html.isEmpty()) {
        addCells("<td colspan='2'>" + html + "</td>");
    }
}

void Sheet::addCells(const QString& cells) {
    if (!heading_.isEmpty()) {
        html_ += "<tr><td colspan='2' class='section'>" + std::exchange(heading_, {}) + "</td></tr>";
    }
    if (++rows_ <= longestList + 1) {
        html_ += "<tr>" + (rows_ > longestList ? "<td class='muted'>and more</td>" : cells) + "</tr>";
    }
}

QString styleSheetFor(const QPalette& palette) {
    const bool isDark = palette.color(QPalette::Base).lightness() < 128;
    QString sheet =
        "h3 { margin: 0 } p { margin-top: 2px; margin-bottom: 6px } .hint { margin-top: 14px } "
        ".below { margin: 0 0 0 16px } "
        ".name { padding-right: 10px } .section { font-weight: 600; padding-top: 10px } "
        "a { text-decoration: none } .code { font-family: monospace; font-size: 11px; padding-left: 4px } ";
    for (const auto& [selector, light, dark] : std::to_array<std::array<const char*, 3>>({
             {".muted { color: %1 }", "#566072", "#aab3c3"},
             {"a { color: %1 }", "#0b62b8", "#79b8ff"},
             {".danger { color: %1 }", "#b3261e", "#ff8a80"},
             {".caution { color: %1 }", "#9a5200", "#f0a84a"},
             {".good { color: %1 }", "#0a7350", "#5fd3a6"},
             {".listing { background-color: %1 }", "#eff2f6", "#262c36"},
             {".current { background-color: %1 }", "#fdf0c8", "#4a4124"},
         })) {
        sheet += QString(selector).arg(isDark ? dark : light);
    }
    return sheet;
}

} // namespace fusescope
