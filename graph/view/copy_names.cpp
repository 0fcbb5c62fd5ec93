#include "graph/view/copy_names.h"

#include "graph/core/node_text.h"
#include "graph/core/path_range.h"
#include "graph/core/text.h"
#include "graph/view/op_digest.h"

#include <algorithm>
#include <unordered_set>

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
        if (const ModuleId module = moduleAt(shift);
            module && module != last && seen.insert(last = module).second) {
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

std::vector<std::pair<NodeId, std::string>> CopyNames::ofOperands(NodeId op) const {
    constexpr std::size_t enough = 256; // If so many copies agree, a million are not read for each picture.
    std::vector<std::pair<NodeId, std::string>> named;
    const std::vector<NodeId> sources = sourcesOf(op);
    for (std::size_t place = 0; place < sources.size(); ++place) {
        if (!isConstantLeaf(graph_, sources[place]) || graph_.name(sources[place]).empty()) {
            continue;
        }
        std::vector<std::string> names;
        for (std::size_t copy = 0; copy < shifts_.size() && (copy < enough || names.size() > 1); ++copy) {
            const std::vector<NodeId> twins = sourcesOf(twinOf(op, shifts_[copy]));
            std::string name = place < twins.size() ? relative(graph_.name(twins[place]), shifts_[copy]) : "";
            if (!name.empty() && (names.empty() || name != names.back())) {
                names.push_back(std::move(name));
            }
        }
        if (names.size() > 1) {
            named.emplace_back(sources[place], pathRange(names));
        }
    }
    return named;
}

} // namespace fusescope
