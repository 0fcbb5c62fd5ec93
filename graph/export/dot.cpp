#include "graph/export/dot.h"

#include "graph/core/text.h"
#include "graph/view/labels.h"

#include <format>

namespace fusescope {
namespace {

/// Graphviz reads backslashes as escapes and "&lt;" as an entity even inside quotes.
std::string quoted(std::string_view raw) {
    const std::string text = printable(raw);
    std::string result = "\"";
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text[i] == '\n') {
            result += "\\n";
        } else if (text[i] == '&' && text.find(';', i) < text.find_first_of(" &\n", i + 1)) {
            result += "&amp;";
        } else {
            result.append(text[i] == '"' || text[i] == '\\' ? "\\" : "").push_back(text[i]);
        }
    }
    return result + '"';
}

std::string labelText(const Label& label, const std::string& note) {
    std::vector<std::string> lines;
    const auto add = [&](const std::string& left, const std::string& right) {
        lines.push_back(left.empty() || right.empty() ? left + right : left + "   " + right);
    };
    add(label.title.left, label.count);
    add(label.title.right, "");
    add(label.details.left, label.details.right);
    for (const Line& row : label.rows) {
        add(row.left, row.right);
    }
    add(note, label.warning);
    std::erase(lines, "");
    return join(lines, "\n");
}

class DotWriter {
public:
    DotWriter(const View& view, const Marks& marks, const Theme& theme)
        : view_(view), marks_(marks), theme_(theme) {
        for (const Mark& mark : marks.outlines) {
            for (const BoxId box : mark.boxes) {
                marksOf_[box].push_back(&mark);
            }
        }
    }

    std::string run(const std::string& caption) && {
        const std::string font =
            std::format(R"(fontname="Helvetica", fontsize=11, fontcolor="{}")", hexText(theme_.text));
        out_ = std::format("digraph {} {{\n", quoted(view_.graph->fact("model")));
        out_ += std::format("  graph [rankdir={}, ranksep=0.3, nodesep=0.3, bgcolor=\"{}\", label={}, {}];\n",
                            view_.options.sideways ? "LR" : "TB", hexText(theme_.background), quoted(caption),
                            font);
        out_ += std::format(
            "  node [shape=box, style=\"rounded,filled\", height=0.3, margin=\"0.12,0.05\", {}];\n", font);
        out_ += std::format("  edge [arrowsize=0.6, color=\"{}\"];\n", hexText(theme_.edge));
        writeChildren(BoxId(0), "  ");
        for (const Link& link : view_.links) {
            const std::string style = std::format(R"( [style={}, color="{}", class="{}"])",
                                                  link.kind == EdgeKind::Order ? "dotted" : "dashed",
                                                  hexText(theme_.colourOf(link.kind)), kindName(link.kind));
            for (const BoxId target : link.to) {
                out_ += std::format("  b{} -> b{}{};\n", link.from.index(), target.index(),
                                    link.kind == EdgeKind::Data ? "" : style);
            }
        }
        out_ += "}\n";
        return std::move(out_);
    }

private:
    void writeChildren(BoxId parent, const std::string& indent) {
        for (const BoxId id : view_[parent].children) {
            if (!view_[id].isFrame()) {
                writeLeaf(id, indent);
                continue;
            }
            const Label label = labelOf(view_, id);
            out_ += std::format("{}subgraph cluster_{} {{\n", indent, id.index());
            out_ += std::format(
                "{}  graph [label={}, tooltip={}, labeljust=l, labelloc=t, style=\"rounded,filled\", "
                "color=\"{}\", fillcolor=\"{}\"];\n",
                indent, quoted(labelText(label, "")), quoted(tooltipOf(view_, id)),
                hexText(view_[id].failed ? theme_.danger : mix(theme_.background, theme_.frame, 0.4)),
                hexText(mix(theme_.background, theme_.frame, indent.size() % 4 == 0 ? 0.09 : 0.045)));
            writeChildren(id, indent + "  ");
            out_ += indent + "}\n";
        }
    }

    /// Clusters cannot overlap, so a candidate's ops get its colour and its name instead of an outline.
    void writeLeaf(BoxId id, const std::string& indent) {
        const Label label = labelOf(view_, id);
        Colour line = label.look == Look::Op ? theme_.colourOf(label.category) : theme_.frame;
        std::string extra = label.look == Look::Param ? ", style=filled" : "";
        std::vector<std::string> notes;
        if (const auto count = marks_.counts.find(id); count != marks_.counts.end()) {
            notes.push_back(plural(count->second, "fusion candidate"));
        }
        if (const auto marks = marksOf_.find(id); marks != marksOf_.end()) {
            for (const Mark* mark : marks->second) {
                notes.push_back(
                    std::format("{} #{}{}", mark->rule, mark->candidate, mark->blocked ? " (blocked)" : ""));
            }
            const Mark& first = *marks->second.front();
            line = theme_.ruleColour(first.rule);
            extra = first.blocked ? R"(, penwidth=2, style="rounded,filled,dashed")" : ", penwidth=2";
        }
        if (label.look == Look::Terminal || label.look == Look::Tensor) {
            extra += ", shape=ellipse";
        }
        out_ += std::format(
            "{}b{} [label={}, tooltip={}, color=\"{}\", fillcolor=\"{}\"{}];\n", indent, id.index(),
            quoted(labelText(label, join(notes, ", "))), quoted(tooltipOf(view_, id)),
            hexText(view_[id].failed ? theme_.danger : line),
            hexText(label.look == Look::Op ? theme_.fillOf(label.category) : theme_.background), extra);
    }

    const View& view_;
    const Marks& marks_;
    const Theme& theme_;
    std::map<BoxId, std::vector<const Mark*>> marksOf_;
    std::string out_;
};

} // namespace

std::string toDot(const View& view, const Marks& marks, const Theme& theme, const std::string& caption) {
    return DotWriter(view, marks, theme).run(caption);
}

} // namespace fusescope
