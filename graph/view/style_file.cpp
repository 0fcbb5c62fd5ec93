#include "graph/view/style_file.h"

#include "graph/core/error.h"
#include "graph/core/text.h"

#define JSON_DIAGNOSTIC_POSITIONS 1
#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <fmt/format.h>

namespace fusescope {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

class StyleReader {
public:
    StyleReader(std::string_view text, const std::string& fileName) : text_(text), fileName_(fileName) {}

    Style read() {
        const Json root = parse();
        requireKeys(root, {"format", "theme", "font", "caption", "nodes", "edges"});
        if (root.contains("format") && root["format"] != 1) {
            fail(root["format"], "this fusescope reads style format 1 only", "Update fusescope.");
        }
        Style style;
        if (root.contains("theme")) {
            const Names themes{"light", "dark", "print"};
            style.theme = themes[choice(root["theme"], themes)];
        }
        style.font = root.contains("font") ? string(root["font"]) : "";
        if (style.font.find_first_of("'\"\\<>&;{}\n") != std::string::npos) {
            fail(root["font"], "that is not the name of a font", "Give one family, such as \"Inter\".");
        }
        style.caption = root.contains("caption") ? string(root["caption"]) : "";
        if (root.contains("nodes")) {
            style.nodes =
                rules(root["nodes"],
                      {"match", "fill", "line", "text", "width", "dash", "shape", "label", "graphviz"},
                      {"layer", "op", "tensor", "param", "input", "output"});
        }
        if (root.contains("edges")) {
            style.edges =
                rules(root["edges"], {"match", "line", "text", "width", "dash", "label", "graphviz"},
                      {"data", "write", "order", "escape"});
        }
        return style;
    }

private:
    [[noreturn]] void failAt(std::size_t offset, std::string_view cause, const std::string& nextStep) const {
        const auto line = 1 + std::ranges::count(text_.substr(0, offset), '\n');
        throw Error(fmt::format("{}, line {}: {}.", fileName_, line, cause), nextStep);
    }

    [[noreturn]] void fail(const Json& where, std::string_view cause, const std::string& nextStep) const {
        failAt(where.start_pos(), cause, nextStep);
    }

    [[nodiscard]] Json parse() const {
        if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF")) {
            failAt(0, "the file is UTF-16", "Save it as UTF-8.");
        }
        try {
            return Json::parse(text_, nullptr, true, true);
        } catch (const Json::parse_error& problem) {
            const std::string_view message = problem.what();
            failAt(problem.byte - 1, message.substr(message.find(": ") + 2),
                   "A style is JSON: check its commas, quotes and brackets.");
        } catch (const Json::out_of_range&) {
            failAt(0, "a number is too large", "Widths are in points, from 0 to 20.");
        }
    }

    void requireKeys(const Json& object, const Names& known) const {
        const std::string choices = fmt::format("The names here are: {}.", join(known, ", "));
        if (!object.is_object()) {
            fail(object, "expected names and values in { }", choices);
        }
        for (const auto& [key, value] : object.items()) {
            if (std::ranges::count(known, key) == 0) {
                fail(value, fmt::format("'{}' means nothing here", key), choices);
            }
        }
    }

    [[nodiscard]] std::string string(const Json& value) const {
        if (!value.is_string()) {
            fail(value, "expected text", "Put it in double quotes.");
        }
        return value;
    }

    [[nodiscard]] std::size_t choice(const Json& value, const Names& choices) const {
        const auto found = std::ranges::find(choices, string(value));
        if (found == choices.end()) {
            fail(value, fmt::format("'{}' is not a choice here", string(value)),
                 fmt::format("Use one of: {}.", join(choices, ", ")));
        }
        return static_cast<std::size_t>(found - choices.begin());
    }

    [[nodiscard]] Colour colour(const Json& value) const {
        static const std::map<std::string, std::string> named{
            {"black", "#000"},     {"white", "#fff"},     {"gray", "#808080"}, {"grey", "#808080"},
            {"red", "#f00"},       {"green", "#008000"},  {"blue", "#00f"},    {"yellow", "#ff0"},
            {"orange", "#ffa500"}, {"purple", "#800080"}, {"pink", "#ffc0cb"}};
        std::string hex = named.contains(string(value)) ? named.at(string(value)) : string(value);
        if (hex.size() == 4) {
            hex = {hex[0], hex[1], hex[1], hex[2], hex[2], hex[3], hex[3]};
        }
        Colour result = 0;
        const char* end = std::to_address(hex.end());
        if (hex.size() != 7 || hex[0] != '#' || std::from_chars(&hex[1], end, result, 16).ptr != end) {
            fail(value, fmt::format("'{}' is not a colour", string(value)), "Write it as \"#1f77b4\".");
        }
        return result;
    }

    [[nodiscard]] std::string label(const Json& value) const {
        try {
            fillTemplate(string(value), {});
        } catch (const std::invalid_argument& unknown) {
            fail(value, fmt::format("a label cannot show {{{}}}", unknown.what()),
                 fmt::format("It can show {}. Write {{{{ for a brace.",
                             join({traitNames.begin(), traitNames.end()}, ", ")));
        }
        return value;
    }

    [[nodiscard]] std::map<std::string, std::string> attributes(const Json& object) const {
        if (!object.is_object()) {
            fail(object, "expected Graphviz attributes in { }", "Write them as {\"penwidth\": 2}.");
        }
        std::map<std::string, std::string> result;
        for (const auto& [name, value] : object.items()) {
            const bool isWord = !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
                return std::isalpha(c) != 0 || c == '_';
            });
            if (!isWord || value.is_structured()) {
                fail(value, fmt::format("'{}' cannot be a Graphviz attribute", name),
                     "Give a name of letters, and text or a number.");
            }
            result[name] = value.is_string() ? value.get<std::string>() : value.dump();
        }
        return result;
    }

    [[nodiscard]] Appearance appearance(const Json& rule) const {
        Appearance result;
        for (const auto& [key, value] : rule.items()) {
            if (key == "fill" || key == "line" || key == "text") {
                (key == "fill" ? result.fill : key == "line" ? result.line : result.text) = colour(value);
            } else if (key == "width") {
                if (!value.is_number() || value < 0 || value > 20) {
                    fail(value, "that is not a line's width", "Give a number from 0 to 20.");
                }
                result.width = value.get<double>();
            } else if (key == "dash") {
                result.dash = static_cast<Dash>(choice(value, {"solid", "dashed", "dotted"}));
            } else if (key == "shape") {
                result.shape = static_cast<BoxShape>(choice(value, {"box", "rounded", "pill"}));
            } else if (key == "label") {
                result.label = label(value);
            } else if (key == "graphviz") {
                result.graphviz = attributes(value);
            }
        }
        return result;
    }

    [[nodiscard]] StyleRules rules(const Json& list, const Names& keys, const Names& kinds) const {
        if (!list.is_array()) {
            fail(list, "expected a list of rules in [ ]",
                 R"(A rule is such as {"match": {"op": "conv*"}, "line": "red"}.)");
        }
        Names matchable(traitNames.begin(), traitNames.end());
        matchable.emplace_back("id");
        const Json everything = Json::object();
        StyleRules result;
        for (const Json& item : list) {
            requireKeys(item, keys);
            const Json& match = item.contains("match") ? item["match"] : everything;
            requireKeys(match, matchable);
            StyleRule rule{{}, appearance(item)};
            NodeId node;
            for (const auto& [trait, pattern] : match.items()) {
                if (trait != "id") {
                    rule.patterns[trait] = trait == "kind" ? kinds[choice(pattern, kinds)] : string(pattern);
                } else if (pattern.is_number_unsigned()) {
                    node = NodeId(std::min<std::size_t>(pattern.get<std::size_t>(), NodeId().index() - 1));
                } else {
                    fail(pattern, "that is not a node's id", "Give a whole number from the JSON export.");
                }
            }
            if (const auto op = rule.patterns.find("op"); op != rule.patterns.end()) {
                op->second = std::string(shortName(op->second));
            }
            (node ? result.byNode[node] : result.general).push_back(std::move(rule));
        }
        return result;
    }

    std::string_view text_;
    const std::string& fileName_;
};

} // namespace

Style parseStyle(std::string_view text, const std::string& fileName) {
    return StyleReader(text, fileName).read();
}

} // namespace fusescope
