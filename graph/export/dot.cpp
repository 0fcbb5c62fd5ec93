#include "graph/export/dot.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/view/labels.h"

#include <fmt/format.h>

namespace fusescope {
namespace {

/// Graphviz reads backslashes as escapes and "&lt;" as an entity even inside quotes.
std::string literal(std::string_view raw) {
    const std::string text = printable(raw);
    std::string result = "\"";
    constexpr std::size_t longestPiece =
        2000; // dot reads no string of more than 16 KiB, but it joins strings.
    for (std::size_t i = 0, piece = 0; i < text.size(); ++i) {
        if (i - piece >= longestPiece && (static_cast<unsigned char>(text[i]) & 0xC0U) != 0x80U) {
            result += R"(" + ")";
            piece = i;
        }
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

std::string labelText(const Label& label) {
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
    add(label.figure, "");
    add(label.note, label.warning);
    std::erase(lines, "");
    return join(lines, "\n");
}

using Attributes = std::map<std::string, std::string>;

/// " [a=..., b=...]", with what a style says laid over `attributes`; nothing if there are none.
std::string listOf(Attributes attributes, const Appearance& own) {
    for (const auto& [name, colour] :
         {std::pair{"fillcolor", own.fill}, {"color", own.line}, {"fontcolor", own.text}}) {
        if (colour) {
            attributes[name] = hexText(*colour);
        }
    }
    if (own.width) {
        attributes["penwidth"] = numberText(*own.width);
    }
    if (own.shape) {
        attributes["shape"] = *own.shape == BoxShape::Pill ? "ellipse" : "box";
        attributes["style"] = *own.shape == BoxShape::Box ? "filled" : "filled,rounded";
    }
    if (own.dash) {
        std::string& style = attributes["style"];
        style.append(style.empty() ? "" : ",")
            .append(std::array{"solid", "dashed", "dotted"}.at(static_cast<std::size_t>(*own.dash)));
    }
    for (const auto& [name, value] : own.graphviz) {
        attributes[name] = value;
    }
    std::vector<std::string> items;
    for (const auto& [name, value] : attributes) {
        items.push_back(name + "=" + literal(value));
    }
    return items.empty() ? "" : " [" + join(items, ", ") + "]";
}

class DotWriter {
public:
    DotWriter(Output& out, const View& view, const Theme& theme) : out_(out), view_(view), theme_(theme) {}

    void run(const std::string& caption) {
        const std::string font =
            fmt::format(R"(fontname={}, fontsize=11, fontcolor="{}")",
                        literal(theme_.font.empty() ? "Helvetica" : theme_.font), hexText(theme_.text));
        out_ += fmt::format("digraph {} {{\n", literal(view_.graph->fact("model")));
        out_ += fmt::format("  graph [rankdir={}, ranksep=0.3, nodesep=0.3, bgcolor=\"{}\", label={}, {}];\n",
                            view_.options.sideways ? "LR" : "TB", hexText(theme_.background),
                            literal(caption), font);
        out_ += fmt::format("  node [shape=box, height=0.3, margin=\"0.12,0.05\", {}];\n", font);
        out_ += fmt::format("  edge [arrowsize=0.6, color=\"{}\", {}];\n", hexText(theme_.edge), font);
        writeChildren(BoxId(0), "  ");
        for (const Link& link : view_.links) {
            Attributes attributes;
            if (link.kind != EdgeKind::Data) {
                attributes = {{"style", link.kind == EdgeKind::Order ? "dotted" : "dashed"},
                              {"color", hexText(theme_.colourOf(link.kind))},
                              {"class", std::string(kindName(link.kind))}};
            }
            const Appearance own = appearanceOf(view_, link);
            if (own.label) {
                attributes["label"] = *own.label;
            }
            const std::string list = listOf(std::move(attributes), own);
            for (const BoxId target : link.to) {
                out_ += fmt::format("  b{} -> b{}{};\n", link.from.index(), target.index(), list);
            }
        }
        writeLegend();
        out_ += "}\n";
    }

private:
    void writeLegend() {
        const Colouring& colouring = view_.colouring;
        if (colouring.legend.empty()) {
            return;
        }
        out_ +=
            fmt::format("  subgraph cluster_legend {{\n    graph [label={}];\n", literal(colouring.title));
        for (std::size_t i = 0; i < colouring.legend.size(); ++i) {
            const auto& [name, tone] = colouring.legend[i];
            out_ += fmt::format("    legend{} [label={}, style=filled, fillcolor=\"{}\"];\n", i,
                                literal(name), hexText(theme_.fillOf(tone)));
        }
        out_ += "  }\n";
    }
    void writeChildren(BoxId parent, const std::string& indent) {
        for (const BoxId id : view_[parent].children) {
            if (!view_[id].isFrame()) {
                writeLeaf(id, indent);
                continue;
            }
            const Label label = labelOf(view_, id);
            out_ += fmt::format("{}subgraph cluster_{} {{\n", indent, id.index());
            Attributes attributes{
                {"label", labelText(label)},
                {"tooltip", tooltipOf(view_, id)},
                {"labeljust", "l"},
                {"labelloc", "t"},
                {"style", "filled,rounded"},
                {"color",
                 hexText(view_[id].failed ? theme_.danger : mix(theme_.background, theme_.frame, 0.4))},
                {"fillcolor",
                 hexText(mix(theme_.background, theme_.frame, indent.size() % 4 == 0 ? 0.09 : 0.045))}};
            if (view_[id].kind == BoxKind::Region) {
                styleRegion(attributes, view_.marks.all[view_[id].mark].region);
            }
            writeChildren(id, indent + "  ");
            // Last, since a cluster takes over the attributes that the one around it has so far.
            out_ +=
                fmt::format("{}  graph{};\n", indent, listOf(std::move(attributes), appearanceOf(view_, id)));
            out_ += indent + "}\n";
        }
    }

    void styleRegion(Attributes& attributes, const Region& region) const {
        const Colour colour = theme_.colourOf(region.state);
        attributes["color"] = attributes["fontcolor"] = hexText(colour);
        attributes["fillcolor"] = hexText(mix(theme_.background, colour, 0.1));
        attributes["penwidth"] = region.state == RegionState::Fused ? "2" : "1";
        attributes["style"] += region.state == RegionState::Blocked ? ",dotted"
                               : region.isEstimate                  ? ",dashed"
                                                                    : "";
    }
    void writeLeaf(BoxId id, const std::string& indent) {
        const Label label = labelOf(view_, id);
        const bool isOp = label.look == Look::Op;
        Attributes attributes{
            {"tooltip", tooltipOf(view_, id)},
            {"style", label.look == Look::Param ? "filled" : "filled,rounded"},
            {"color", hexText(isOp ? theme_.colourOf(label.category) : theme_.frame)},
            {"fillcolor", hexText(isOp ? theme_.fillOf(label.category) : theme_.background)}};
        if (!view_.colouring.tones.empty()) {
            attributes["color"] = hexText(theme_.frame);
            attributes["fillcolor"] = hexText(theme_.fillOf(view_.colouring.tones[id.index()]));
        }
        if (label.look == Look::Terminal || label.look == Look::Tensor) {
            attributes["shape"] = "ellipse";
        }
        if (view_[id].failed) {
            attributes["color"] = hexText(theme_.danger);
        }
        attributes["label"] = labelText(label);
        out_ += fmt::format("{}b{}{};\n", indent, id.index(),
                            listOf(std::move(attributes), appearanceOf(view_, id)));
    }

    Output& out_;
    const View& view_;

    const Theme& theme_;
};

} // namespace

void writeDot(Output& out, const Page& page) {
    DotWriter(out, page.scene.view, page.theme).run(page.caption);
}

} // namespace fusescope
