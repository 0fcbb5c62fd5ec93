#include "graph/analysis/einsum.h"

#include "graph/core/text.h"

#include <algorithm>

namespace fusescope {
namespace {

Einsum::Labels labelsOf(std::string_view term, std::size_t rank) {
    const auto isLetter = [](char c) { return c != '.' && c != ' '; };
    Einsum::Labels labels;
    auto hidden = static_cast<int>(rank) - static_cast<int>(std::ranges::count_if(term, isLetter));
    for (const char c : term) {
        for (; c == '.' && hidden > 0; --hidden) {
            labels.push_back(-hidden);
        }
        if (isLetter(c)) {
            labels.push_back(static_cast<unsigned char>(c));
        }
    }
    return labels;
}

} // namespace

std::optional<Einsum> asEinsum(const Graph& graph, NodeId op) {
    const auto* equation = graph.argument(op, "equation").as<std::string>();
    if (equation == nullptr || graph.op(op).resultCount == 0) {
        return std::nullopt;
    }
    Einsum einsum;
    graph.op(op).forEachOperand([&](NodeId operand) { einsum.operands.push_back(operand); });
    const std::size_t arrow = equation->find("->");
    std::vector<std::string> terms = split(equation->substr(0, arrow), ',');
    terms.resize(einsum.operands.size());
    std::map<int, int> uses;
    for (std::size_t i = 0; i < terms.size(); ++i) {
        const std::size_t rank = graph.type(einsum.operands[i]).shape.size();
        if (einsum.inputs.emplace_back(labelsOf(terms[i], rank)).size() != rank) {
            return std::nullopt;
        }
        std::ranges::for_each(einsum.inputs.back(), [&](int label) { ++uses[label]; });
    }
    const std::size_t rank = graph.type(graph.op(op).firstResult).shape.size();
    if (arrow != std::string::npos) {
        einsum.output = labelsOf(equation->substr(arrow + 2), rank);
    }
    for (const auto [label, count] : uses) { // Unless given: the ellipsis, then the letters that occur once.
        if (arrow == std::string::npos && (label < 0 || count == 1)) {
            einsum.output.push_back(label);
        }
    }
    return einsum.output.size() == rank && !terms.empty() ? std::optional(einsum) : std::nullopt;
}

} // namespace fusescope
