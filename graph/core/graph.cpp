#include "graph/core/graph.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace fusescope {

const std::string& Graph::name(NodeId id) const {
    if (isLayer(id)) {
        return module(id).path;
    }
    return isOp(id) ? schema(id).name : tensor(id).name();
}

const Site* Graph::site(NodeId opId) const {
    const SiteId id = op(opId).site;
    return id ? &sites_[id.index()] : nullptr;
}

const Value& Graph::argument(NodeId opId, std::string_view name) const {
    static const Value none;
    const std::vector<std::string>& names = schema(opId).arguments;
    const auto found = std::ranges::find(names, name);
    return found == names.end() ? none : op(opId).arguments[static_cast<std::size_t>(found - names.begin())];
}

std::size_t Graph::positionOf(NodeId id) const {
    if (id.index() < size() && isOp(id)) {
        return numberOf(id);
    }
    return static_cast<std::size_t>(std::ranges::lower_bound(opIds_, id) - opIds_.begin());
}

std::string Graph::fact(const std::string& key) const {
    const auto found = info_.facts.find(key);
    return found == info_.facts.end() ? std::string() : found->second;
}

std::vector<const Module*> unusedModules(const Graph& graph) {
    std::unordered_set<std::string_view> used{""};
    for (const NodeId id : graph.ids()) {
        const ModuleId module = graph.isLayer(id)    ? graph.layer(id).module
                                : graph.isTensor(id) ? graph.tensor(id).owner
                                                     : ModuleId();
        std::string_view path = module ? std::string_view(graph.modules()[module.index()].path) : "";
        while (used.insert(path).second) { // A ModuleList is never called, but its items are.
            const std::size_t dot = path.rfind('.');
            path = path.substr(0, dot == std::string_view::npos ? 0 : dot);
        }
    }
    std::vector<const Module*> unused;
    for (const Module& module : graph.modules()) {
        if (!used.contains(module.path)) {
            unused.push_back(&module);
        }
    }
    return unused;
}

std::vector<std::uint32_t> nameNumbers(const Graph& graph) {
    std::unordered_map<std::string_view, std::uint32_t> known;
    std::vector<std::uint32_t> numbers(graph.schemaCount());
    for (std::size_t index = 0; index < numbers.size(); ++index) {
        numbers[index] = known.try_emplace(graph.schema(SchemaId(index)).name, known.size()).first->second;
    }
    return numbers;
}

std::vector<NodeId> distinctOperands(const Graph& graph, NodeId op) {
    constexpr std::size_t few = 16;
    std::vector<NodeId> operands;
    std::unordered_set<NodeId> later;
    graph.op(op).forEachOperand([&](NodeId operand) {
        if (std::ranges::count(operands | std::views::take(few), operand) == 0 &&
            (operands.size() < few || later.insert(operand).second)) {
            operands.push_back(operand);
        }
    });
    return operands;
}

NodeId commonLayer(const Graph& graph, NodeId a, NodeId b) {
    const auto enclosing = [&](NodeId id) { return !id || graph.isLayer(id) ? id : graph.parent(id); };
    a = enclosing(a);
    b = enclosing(b);
    while (a && b && a != b) {
        NodeId& deeper = graph.depth(a) >= graph.depth(b) ? a : b;
        deeper = graph.parent(deeper);
    }
    return a == b ? a : NodeId();
}

} // namespace fusescope
