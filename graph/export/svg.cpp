#include "graph/export/svg.h"

#include "graph/core/text.h"

#include <charconv>
#include <cmath>

namespace fusescope {
namespace {

std::string escaped(std::string_view raw) {
    if (raw.find_first_of("&<>") == std::string_view::npos) {
        return printable(raw);
    }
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

/// Written directly: QSvgGenerator gives no ids or tooltips, and its files are six times as large.
/// Styles are attributes, because drawing programs drop style sheets.
class SvgSurface : public Surface {
public:
    explicit SvgSurface(Output& out, const SvgHooks* hooks = nullptr) : out_(out), hooks_(hooks) {}

    template <class... Parts>
    void put(const Parts&... parts) {
        (putOne(parts), ...);
    }

    void beginGroup(const std::function<Group()>& describe) override {
        const Group group = describe();
        const bool isInline = hooks_ != nullptr;
        put("<g class=\"", group.kind, isInline || group.id.empty() ? "" : "\" id=\"" + group.id, "\"",
            isInline && group.box ? hooks_->attributes(group.box) : "", ">");
        if (!group.tooltip.empty() &&
            (!isInline || group.kind == "edge data" || group.kind.starts_with("card"))) {
            put("<title>", escaped(group.tooltip), "</title>");
        }
    }

    void endGroup() override { put("</g>\n"); }

    void rect(const Rect& rect, double radius, std::optional<Colour> fill,
              std::optional<Stroke> stroke) override {
        put("<rect x=\"", rect.x, "\" y=\"", rect.y, "\" width=\"", rect.width, "\" height=\"", rect.height,
            "\" rx=\"", radius, "\" fill=\"", fill ? textOf(*fill) : "none");
        close(stroke);
    }

    void path(const Path& path, Point origin, const Stroke& stroke) override {
        put("<path fill=\"none\" d=\"");
        for (const Segment& segment : path) {
            if (segment.kind == Segment::Kind::Curve) {
                put("C", segment.first + origin, " ", segment.second + origin, " ", segment.to + origin);
            } else {
                put(segment.kind == Segment::Kind::Move ? "M" : "L", segment.to + origin);
            }
        }
        close(stroke);
    }

    void triangle(const std::array<Point, 3>& corners, Colour fill) override {
        put("<path d=\"M", corners[0], "L", corners[1], "L", corners[2], "Z\" fill=\"", textOf(fill), "\"/>");
    }

    void text(const TextRun& run, Point origin, Colour colour) override {
        constexpr std::array anchors{"", "\" text-anchor=\"middle", "\" text-anchor=\"end"};
        put("<text x=\"", run.at.x + origin.x, "\" y=\"", run.at.y + origin.y, "\" font-size=\"",
            run.font.size, "\" fill=\"", textOf(colour), run.font.bold ? "\" font-weight=\"600" : "",
            anchors.at(static_cast<std::size_t>(run.align)));
        if (fitsText) { // A browser seldom has our font, and another may be wider.
            put("\" textLength=\"", textWidth(run.text, run.font));
        }
        if (run.isTurned) {
            put("\" transform=\"rotate(90 ", run.at + origin, ")");
        }
        put("\">", escaped(run.text), "</text>");
    }

    bool fitsText = false;

private:
    [[nodiscard]] std::string textOf(Colour colour) const {
        return hooks_ != nullptr ? hooks_->colour(colour) : hexText(colour);
    }

    void putOne(std::string_view text) { out_ += text; }
    void putOne(Point point) { put(point.x, " ", point.y); }

    /// To a tenth of a point, and never with an exponent.
    void putOne(double value) {
        const long long tenths = std::llround(std::abs(value) * 10);
        std::array<char, 24> digits{'-'};
        char* end =
            std::to_chars(&digits[value < 0 && tenths > 0 ? 1 : 0], &digits[digits.size() - 2], tenths / 10)
                .ptr;
        if (tenths % 10 != 0) {
            *end++ = '.';
            *end++ = static_cast<char>('0' + (tenths % 10));
        }
        out_ += {digits.data(), end};
    }

    /// Ends an element whose last attribute is still open.
    void close(const std::optional<Stroke>& stroke) {
        if (stroke) {
            put("\" stroke=\"", textOf(stroke->colour));
            if (stroke->width != 1) {
                put("\" stroke-width=\"", stroke->width);
            }
            if (stroke->dash != Dash::Solid) {
                const auto [dash, gap] = dashPattern(stroke->dash);
                put("\" stroke-dasharray=\"", dash * stroke->width, " ", gap * stroke->width);
            }
        }
        put("\"/>");
    }

    Output& out_;
    const SvgHooks* hooks_;
};

} // namespace

void writeSvg(Output& out, const Page& page) {
    const Size size = page.size();
    const char* unit = page.paper ? "pt" : "";
    SvgSurface surface(out);
    surface.put(R"(<?xml version="1.0" encoding="UTF-8"?>)", "\n",
                R"(<svg xmlns="http://www.w3.org/2000/svg" width=")", size.width * page.paperScale(), unit,
                R"(" height=")", size.height * page.paperScale(), unit, R"(" viewBox="0 0 )",
                Point{size.width, size.height}, R"(" font-family="')",
                page.theme.font.empty() ? diagramFont : escaped(page.theme.font),
                "', Helvetica, Arial, sans-serif\">\n<title>", escaped(page.scene.view.graph->fact("model")),
                "</title>\n");
    page.draw(surface);
    out += "</svg>\n";
}

std::string inlineSvg(const Page& page, const SvgHooks& hooks) {
    return writeToString([&](Output& out) {
        const Size size = page.size();
        SvgSurface surface(out, &hooks);
        surface.fitsText = page.theme.font.empty();
        surface.put(R"(<svg width=")", size.width, R"(" height=")", size.height, R"(" viewBox="0 0 )",
                    Point{size.width, size.height}, R"(">)");
        page.draw(surface);
        out += "</svg>";
    });
}

} // namespace fusescope
