#include "graph/view/copy_names.h"

#include "graph/core/node_text.h"
#include "graph/core/path_range.h"
#include "graph/core/text.h"
#include "graph/view/op_digest.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace fusescope {

NodeId CopyNames::twinOf(NodeId node, std::size_t shift) const {
    if (shift == 0) {
        return node;
    }
    NodeId twin = graph_.ops()[graph_.rangeOf(node).begin + shift];
    while (twin && graph_.depth(twin) > graph_.depth(node)) {
        twin = graph_.parent(twin);
    }
    return twin && graph_.isLayer(twin) == graph_.isLayer(node) ? twin : node;
}

std::string CopyNames::relative(std::string_view path, std::size_t shift) const {
    return relativePath(path, scope_ ? graph_.name(twinOf(scope_, shift)) : "");
}

template <class ModuleAt>
std::string CopyNames::ofModules(const ModuleAt& moduleAt) const {
    std::unordered_set<ModuleId> seen;
    std::vector<std::string> paths;
    for (ModuleId last; const std::size_t shift : shifts_) {
        const ModuleId module = moduleAt(shift);
        if (module && module != std::exchange(last, module) && seen.insert(module).second) {
            paths.push_back(relative(graph_.modules()[module.index()].path, shift));
        }
    }
    return pathRange(paths);
}

std::string CopyNames::ofLayer(NodeId layer) const {
    return ofModules([&](std::size_t shift) { return graph_.layer(twinOf(layer, shift)).module; });
}

std::string CopyNames::ofParts(NodeId op) const {
    const std::vector<Fusion::Part>& parts = graph_.op(op).fusion->parts;
    std::vector<std::string> names;
    for (std::size_t part = 0; part < parts.size(); ++part) {
        if (parts[part].module) {
            names.push_back(ofModules([&](std::size_t shift) {
                const auto& fusion = graph_.op(twinOf(op, shift)).fusion;
                return fusion && part < fusion->parts.size() ? fusion->parts[part].module : ModuleId();
            }));
        }
    }
    constexpr std::size_t mostNames = 4;
    names.erase(std::ranges::unique(names).begin(), names.end());
    return names.size() > mostNames ? names.front() + " … " + names.back() : join(names, ", ");
}

std::vector<NodeId> CopyNames::sourcesOf(NodeId op) const {
    std::vector<NodeId> sources;
    graph_.op(op).forEachOperand([&](NodeId tensor) {
        for (NodeId view; (view = graph_.tensor(tensor).producer) && isPlainView(graph_, view) &&
                          graph_.firstOperand(view);) {
            tensor = graph_.firstOperand(view);
        }
        sources.push_back(tensor);
    });
    return sources;
}

std::map<OperandPlace, std::string> CopyNames::ofOperands(NodeId op) const {
    // A tensor that has a reader for each copy is taken to be shared once this many agree, so that a million
    // are not read for each picture.
    constexpr std::size_t enough = 256;
    std::map<OperandPlace, std::string> named;
    const std::vector<NodeId> sources = sourcesOf(op);
    for (std::size_t place = 0; place < sources.size(); ++place) {
        const NodeId first = sources[place];
        if (!isConstantLeaf(graph_, first) || graph_.name(first).empty()) {
            continue;
        }
        const bool mayBeShared = graph_.edgesFrom(first).size() >= shifts_.size();
        std::unordered_set<NodeId> seen;
        std::vector<std::string> names;
        for (std::size_t copy = 0;
             copy < shifts_.size() && (copy < enough || !mayBeShared || names.size() > 1); ++copy) {
            const std::vector<NodeId> twins = sourcesOf(twinOf(op, shifts_[copy]));
            if (place < twins.size() && !graph_.name(twins[place]).empty() &&
                seen.insert(twins[place]).second) {
                names.push_back(relative(graph_.name(twins[place]), shifts_[copy]));
            }
        }
        if (names.size() > 1) {
            named[{first, op, place}] = pathRange(names);
        }
    }
    return named;
}

} // namespace fusescope
