#include "graph/export/svg.h"

#include "graph/core/text.h"

#include <cmath>
#include <format>

namespace fusescope {
namespace {

std::string escaped(std::string_view raw) {
    std::string text;
    for (const char c : printable(raw)) {
        switch (c) {
        case '&':
            text += "&amp;";
            break;
        case '<':
            text += "&lt;";
            break;
        case '>':
            text += "&gt;";
            break;
        default:
            text += c;
        }
    }
    return text;
}

/// To a tenth of a point, and never with an exponent.
std::string number(double value) {
    const long long tenths = std::llround(std::abs(value) * 10);
    std::string text = (value < 0 && tenths > 0 ? "-" : "") + std::to_string(tenths / 10);
    if (tenths % 10 != 0) {
        text.append({'.', static_cast<char>('0' + (tenths % 10))});
    }
    return text;
}

std::string pair(Point point) {
    return number(point.x) + " " + number(point.y);
}

/// Written directly: QSvgGenerator gives no ids or tooltips, and its files are six times as large.
/// Styles are attributes, because drawing programs drop style sheets.
class SvgSurface : public Surface {
public:
    explicit SvgSurface(Output& out) : out_(out) {}

    void beginGroup(const std::function<Group()>& describe) override {
        const Group group = describe();
        out_ += group.id.empty() ? "<g" : "<g id=\"" + group.id + "\"";
        out_ += " class=\"" + group.kind + "\">";
        out_ += group.tooltip.empty() ? "" : "<title>" + escaped(group.tooltip) + "</title>";
    }

    void endGroup() override { out_ += "</g>\n"; }

    void rect(const Rect& rect, double radius, std::optional<Colour> fill,
              std::optional<Stroke> stroke) override {
        out_ += std::format(R"(<rect x="{}" y="{}" width="{}" height="{}" rx="{}" fill="{}")", number(rect.x),
                            number(rect.y), number(rect.width), number(rect.height), number(radius),
                            fill ? hexText(*fill) : "none");
        close(stroke);
    }

    void path(const Path& path, Point origin, const Stroke& stroke) override {
        out_ += R"(<path fill="none" d=")";
        for (const Segment& segment : path) {
            if (segment.kind == Segment::Kind::Curve) {
                out_ += "C" + pair(segment.first + origin) + " " + pair(segment.second + origin) + " ";
            } else {
                out_ += segment.kind == Segment::Kind::Move ? 'M' : 'L';
            }
            out_ += pair(segment.to + origin);
        }
        out_ += '"';
        close(stroke);
    }

    void triangle(const std::array<Point, 3>& corners, Colour fill) override {
        out_ += std::format(R"(<path d="M{}L{}L{}Z" fill="{}"/>)", pair(corners[0]), pair(corners[1]),
                            pair(corners[2]), hexText(fill));
    }

    void text(const TextRun& run, Point origin, Colour colour) override {
        constexpr std::array anchors{"", R"( text-anchor="middle")", R"( text-anchor="end")"};
        const Point at = run.at + origin;
        out_ += std::format(R"(<text x="{}" y="{}" font-size="{}" fill="{}"{}{}>{}</text>)", number(at.x),
                            number(at.y), number(run.font.size), hexText(colour),
                            run.font.bold ? R"( font-weight="600")" : "",
                            anchors.at(static_cast<std::size_t>(run.align)), escaped(run.text));
    }

private:
    void close(const std::optional<Stroke>& stroke) {
        if (stroke) {
            out_ += " stroke=\"" + hexText(stroke->colour) + '"';
            out_ += stroke->width == 1 ? "" : " stroke-width=\"" + number(stroke->width) + '"';
            if (stroke->dash != Dash::Solid) {
                const auto [dash, gap] = dashPattern(stroke->dash);
                out_ += " stroke-dasharray=\"" + pair({dash * stroke->width, gap * stroke->width}) + '"';
            }
        }
        out_ += "/>";
    }

    Output& out_;
};

} // namespace

void writeSvg(Output& out, const Page& page) {
    const Size size = page.size();
    const std::string font = page.theme.font.empty() ? diagramFont : escaped(page.theme.font);
    out += std::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" font-family="'{2}', Helvetica, Arial, sans-serif">
<title>{3}</title>
)",
                       number(size.width), number(size.height), font,
                       escaped(page.scene.view.graph->fact("model")));
    SvgSurface surface(out);
    page.draw(surface);
    out += "</svg>\n";
}

} // namespace fusescope
