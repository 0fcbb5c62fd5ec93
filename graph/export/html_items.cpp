#include "graph/export/html_items.h"

#include "graph/core/node_text.h"
#include "graph/core/source_lines.h"
#include "graph/core/text.h"
#include "graph/export/explaining.h"
#include <fmt/format.h>
#include <set>

namespace fusescope {
namespace {

constexpr std::size_t mostFacts = 24;

void addFact(json::Json& facts, const std::string& name, const std::string& value) {
    constexpr std::size_t longest = 400;
    if (facts.size() <= mostFacts) {
        facts.push_back(facts.size() == mostFacts
                            ? json::Json::array({"", "and more"})
                            : json::Json::array({printable(name), printable(value.substr(0, longest)) +
                                                                      (value.size() > longest ? "…" : "")}));
    }
}

void addNonFinite(json::Json& facts, const Tensor& tensor, const std::string& prefix) {
    if (const Statistics* seen = tensor.statistics(); seen != nullptr && seen->nans + seen->infinities > 0) {
        addFact(facts, "not finite",
                fmt::format("{}{} NaN, {} infinite", prefix, grouped(seen->nans), grouped(seen->infinities)));
    }
}

/// Of the inputs and the model's tensors that an op reads, and of the outputs that it makes.
std::set<std::string> tensorNamesOf(const Graph& graph, NodeId op, const std::string& scope) {
    std::set<std::string> names;
    graph.op(op).forEachOperand([&](NodeId operand) {
        if (!graph.tensor(operand).producer && names.size() < mostFacts) {
            names.insert(printable(relativePath(graph.name(operand), scope)));
        }
    });
    for (const NodeId result : graph.results(op)) {
        names.insert(printable(withoutIndices(graph.name(result))));
    }
    names.erase("");
    return names;
}

} // namespace

using json::Json;

Json HtmlItems::jsonOf(const Sections& sections) {
    constexpr std::size_t mostNotes = 60;
    const auto noteJson = [&](const Note& note) {
        Json own{{"name", printable(note.name)}, {"text", note.isCode ? "" : printable(note.text)}};
        if (note.isCode) {
            own["code"] = codes.add(printable(note.text));
        } else if (note.launch) {
            own["kernel"] = *note.launch;
        } else if (outline_.placeOf(note.node) > 0) {
            own["place"] = outline_.placeOf(note.node);
        }
        return own;
    };
    return json::arrayOf(sections, [&](const Section& section) {
        Json notes = json::arrayOf(section.notes | std::views::take(mostNotes), noteJson);
        if (section.notes.size() > mostNotes) {
            notes.push_back(
                noteJson({"", fmt::format("and {} more", grouped(section.notes.size() - mostNotes))}));
        }
        return Json{{"title", section.title}, {"notes", notes}};
    });
}

void HtmlItems::addChanges(const std::vector<Note>& notes) {
    for (const Note& note : notes) {
        if (note.node) {
            changes_[note.node].push_back({note.name, note.text});
        }
    }
}

Json HtmlItems::itemAt(std::size_t place) {
    const NodeId id = outline_[place];
    Json kind = !id ? kindOfPass() : graph_.isOp(id) ? kindOfOp(id) : kindOfLayer(id);
    const bool isPart = !id && outline_.size() > 1 && outline_.endOf(1) == outline_.size();
    const Cost& cost = id || isPart ? findings_.costs[id ? id : outline_[1]] : findings_.costs.total;
    if (isPart && graph_.isLayer(outline_[1]) && !graph_.name(outline_[1]).empty()) {
        kind["facts"] = Json::array();
        kind["sections"] = jsonOf({{"This file has only one layer", {{"", graph_.name(outline_[1])}}}});
    }
    Sections sections = id ? explainNode(graph_, findings_, id) : Sections();
    if (const auto changes = changes_.find(id); changes != changes_.end()) {
        sections.push_back({"Change", changes->second});
    }
    if (!sections.empty()) {
        kind["sections"] = jsonOf(sections);
    }
    kind["size"] = outline_.endOf(place) - place;
    kind["ops"] = cost.ops;
    kind["flops"] = json::countOf(cost.flops);
    kind["unknown"] = cost.unknown;
    kind["bytes"] = json::countOf(cost.bytes);
    kind["params"] = json::countOf(cost.parameters);
    return {place, json::idOf(id), kinds.add(kind), json::countOf(cost.time),
            id && graph_.isLayer(id) ? graph_.layer(id).call : 0};
}

Json HtmlItems::kindOfPass() const {
    Json facts = Json::array();
    for (const auto& [title, terminals] :
         {std::pair{"in", &graph_.info().inputs}, {"out", &graph_.info().outputs}}) {
        std::map<std::pair<std::string, std::string>, std::pair<std::size_t, std::string>>
            alike; // With the first's name.
        for (const Terminal& terminal : *terminals) {
            ++alike
                  .try_emplace(
                      {withoutIndices(terminal.name), findings_.axes.typeText(graph_, terminal.tensor)}, 0,
                      terminal.name)
                  .first->second.first;
        }
        // Each list is cut short by itself, so that many inputs hide no output and no NaN.
        Json types = Json::array();
        for (const auto& [what, found] : alike) {
            const auto& [count, name] = found;
            addFact(types, title,
                    (count > 1 ? fmt::format("{}, {} times", what.first, count) : name) + ": " + what.second);
        }
        Json faults = Json::array();
        for (const Terminal& terminal : *terminals) {
            addNonFinite(faults, graph_.tensor(terminal.tensor), terminal.name + ": ");
        }
        facts.insert(facts.end(), types.begin(), types.end());
        facts.insert(facts.end(), faults.begin(), faults.end());
    }
    return {{"type", "Pass"}, {"path", ""}, {"facts", facts}};
}

Json HtmlItems::kindOfLayer(NodeId layer) const {
    Json facts = Json::array();
    if (const NodeId result = findings_.results[layer]) {
        addFact(facts, "output", findings_.axes.typeText(graph_, result));
    }
    addFact(facts, "mode", graph_.layer(layer).training ? "train" : "eval");
    const std::string& path = graph_.name(layer);
    const std::string around =
        outline_.placeOf(graph_.parent(layer)) > 0 ? graph_.name(graph_.parent(layer)) : "";
    const bool isBelow = path.starts_with(around);
    return {{"type", printable(calleeText(graph_, layer))},
            {isBelow ? "suffix" : "path", printable(path.substr(isBelow ? around.size() : 0))},
            {"facts", facts}};
}

Json HtmlItems::kindOfOp(NodeId op) {
    Json facts = Json::array();
    const std::string scope = graph_.parent(op) ? graph_.name(graph_.parent(op)) : "";
    for (std::size_t i = 0; const Value& argument : graph_.op(op).arguments) {
        const NodeId tensor = argument.tensor();
        addFact(facts, graph_.schema(op).arguments[i++],
                tensor
                    ? std::string(trimmed(
                          findings_.axes.typeText(graph_, tensor) + " " +
                          (graph_.tensor(tensor).producer ? "" : relativePath(graph_.name(tensor), scope))))
                    : valueText(graph_, argument));
        if (tensor) {
            addNonFinite(facts, graph_.tensor(tensor), graph_.schema(op).arguments[i - 1] + ": ");
        }
    }
    for (const NodeId result : graph_.results(op)) {
        addFact(facts, "result", findings_.axes.typeText(graph_, result));
        const Statistics* seen = graph_.tensor(result).statistics();
        if (seen != nullptr && !seen->histogram.empty()) {
            addFact(facts, std::string(measuredOf(graph_.type(result))), histogramText(*seen));
        }
        addNonFinite(facts, graph_.tensor(result), "");
    }
    Json kind{{"type", printable(graph_.name(op))},
              {"op", printable(shortName(graph_.name(op)))},
              {"facts", facts}};
    if (const std::set<std::string> names = tensorNamesOf(graph_, op, scope); !names.empty()) {
        kind["tensors"] = names;
    }
    if (graph_.op(op).phase != Phase::Forward) {
        kind["isLater"] = true;
    }
    if (const Site* site = graph_.site(op)) {
        if (!siteIndices_.contains(site)) {
            const SourceLines source = withSource_ ? linesAround(*site) : SourceLines();
            siteIndices_[site] = sites.add({{"where", printable(sourceText(graph_, op))},
                                            {"line", site->line},
                                            {"first", source.first},
                                            {"lines", source.lines}});
        }
        kind["site"] = siteIndices_.at(site);
    }
    return kind;
}

} // namespace fusescope
