#include "graph/view/style.h"

#include "graph/core/node_text.h"
#include "graph/view/layer_tree.h"
#include "graph/view/op_text.h"

#include <algorithm>
#include <stdexcept>

namespace fusescope {
namespace {

Traits traitsOf(const Graph& graph, NodeId node) {
    Traits traits{{"kind", std::string(kindName(graph.kind(node)))}, {"name", graph.name(node)}};
    NodeId tensor = graph.isTensor(node) ? node : NodeId();
    const NodeId op = tensor ? graph.tensor(tensor).producer : graph.isOp(node) ? node : NodeId();
    if (op) {
        traits["op"] = shortName(graph.name(op));
        traits["category"] = categoryName(graph.meaning(op).category);
        traits["settings"] = describeOp(graph, op).settings;
        traits["source"] = sourceText(graph, op);
        tensor = tensor ? tensor : graph.op(op).firstResult;
    }
    if (tensor) {
        traits["shape"] = shapeText(graph.type(tensor).shape);
        traits["dtype"] = graph.type(tensor).dtype;
    }
    if (const NodeId layer = graph.isLayer(node) ? node : graph.parent(op ? op : node)) {
        traits["path"] = graph.name(layer);
        traits["class"] = graph.module(layer).type;
    }
    return traits;
}

void overlay(Appearance& below, const Appearance& above) {
    const auto take = [&](auto... fields) {
        ((below.*fields = above.*fields ? above.*fields : below.*fields), ...);
    };
    take(&Appearance::fill, &Appearance::line, &Appearance::text, &Appearance::width, &Appearance::dash,
         &Appearance::shape, &Appearance::label);
    for (const auto& [name, value] : above.graphviz) {
        below.graphviz[name] = value;
    }
}

/// `nodes` are all that the box or wire stands for, of which the last is the most particular.
Appearance resolve(const StyleRules& rules, const Traits& traits, const std::vector<NodeId>& nodes) {
    Appearance result;
    const auto apply = [&](const StyleRule& rule) {
        const bool matches = std::ranges::all_of(rule.patterns, [&](const auto& pattern) {
            const auto trait = traits.find(pattern.first);
            return trait != traits.end() && fitsPattern(trait->second, pattern.second);
        });
        if (matches) {
            overlay(result, rule.appearance);
        }
    };
    std::ranges::for_each(rules.general, apply);
    for (const NodeId node : nodes) {
        if (const auto own = rules.byNode.find(node); own != rules.byNode.end()) {
            std::ranges::for_each(own->second, apply);
        }
    }
    if (result.label) {
        result.label = fillTemplate(*result.label, traits);
    }
    return result;
}

bool isEmpty(const StyleRules& rules) {
    return rules.general.empty() && rules.byNode.empty();
}

} // namespace

Style Style::renumbered(const Renumbering<NodeId>& shownAs) const {
    Style result = *this;
    for (StyleRules* rules : {&result.nodes, &result.edges}) {
        const std::map<NodeId, std::vector<StyleRule>> inOrder(rules->byNode.begin(), rules->byNode.end());
        rules->byNode.clear();
        for (const auto& [node, own] : inOrder) {
            if (node.index() < shownAs.size()) {
                std::ranges::copy(own, std::back_inserter(rules->byNode[shownAs[node]]));
            }
        }
    }
    return result;
}

Theme themeFor(const Style* style, const Theme& usual) {
    Theme theme = style == nullptr || style->theme.empty() ? usual : Theme::named(style->theme);
    theme.font = style != nullptr ? style->font : "";
    return theme;
}

Appearance appearanceOf(const View& view, BoxId box) {
    const Box& shown = view[box];
    if (!view.options.style || isEmpty(view.options.style->nodes) || !shown.node) {
        return {};
    }
    const Graph& graph = *view.graph;
    Traits traits = traitsOf(graph, shown.node);
    if (shown.kind == BoxKind::Input || shown.kind == BoxKind::Output) {
        traits = {{"kind", shown.kind == BoxKind::Input ? "input" : "output"},
                  {"name", shown.name},
                  {"shape", traits["shape"]},
                  {"dtype", traits["dtype"]}};
    } else if (shown.contents && shown.contents->result) {
        traits["shape"] = shapeText(graph.type(shown.contents->result).shape);
        traits["dtype"] = graph.type(shown.contents->result).dtype;
    }
    std::vector<NodeId> nodes{shown.node};
    while (shown.outer && nodes.front() != shown.outer) { // The layers that this op is alone in.
        nodes.insert(nodes.begin(), graph.parent(nodes.front()));
    }
    return resolve(view.options.style->nodes, traits, nodes);
}

Appearance appearanceOf(const View& view, const Link& link) {
    if (!view.options.style || isEmpty(view.options.style->edges)) {
        return {};
    }
    Traits traits = traitsOf(*view.graph, link.node);
    traits["kind"] = kindName(link.kind);
    return resolve(view.options.style->edges, traits, {link.node});
}

std::string fillTemplate(std::string_view text, const Traits& traits) {
    std::string result;
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (text[at] == '{' && !text.substr(at).starts_with("{{")) {
            const std::size_t close = text.find('}', at);
            const std::string_view name = text.substr(at + 1, close - at - 1);
            if (close == std::string_view::npos || std::ranges::count(traitNames, name) == 0) {
                throw std::invalid_argument(std::string(name));
            }
            const auto trait = traits.find(name);
            result += trait != traits.end() ? trait->second : "";
            at = close;
        } else {
            result += text[at];
            at += text.substr(at).starts_with("{{") || text.substr(at).starts_with("}}") ? 1U : 0U;
        }
    }
    return result;
}

} // namespace fusescope
