// The rich text that the inspector shows: a heading, then sections of name and value. Users' text is escaped.
#pragma once

#include <QString>

#include "graph/export/notes.h"
#include <cstdint>
#include <string_view>

class QPalette;

namespace fusescope {

/// What a link leads to. Its address is this letter and a number.
enum class Target : char {
    Shown = 'n',    ///< A node of the graph that is drawn.
    Recorded = 'r', ///< A node of the recording.
    Candidate = 'c',
    Kernel = 'k', ///< One call of one.
    Editor = 'e', ///< The source line of an op of the graph that is drawn.
};

/// Text that is safe to show, for a widget that takes it plain.
QString plain(std::string_view text);
QString escaped(std::string_view text);
QString link(Target target, std::size_t number, std::string_view text);

/// For the classes that this rich text uses.
QString styleSheetFor(const QPalette& palette);

class Sheet {
public:
    static constexpr std::size_t longestList = 40;

    Sheet(std::string_view title, std::string_view subtitle);

    /// Appears with its first row.
    void section(std::string_view title);
    /// Their links lead to nodes of the recording.
    void add(const Sections& sections);
    /// An empty value makes no row.
    void row(std::string_view name, std::string_view text) { richRow(name, escaped(text)); }
    void richRow(std::string_view name, const QString& html);
    /// A row across both columns.
    void wide(const QString& html);
    [[nodiscard]] QString html() const { return html_ + "</table>"; }

private:
    void addCells(const QString& cells);

    QString html_;
    QString heading_;
    std::size_t rows_ = 0;
};

} // namespace fusescope
