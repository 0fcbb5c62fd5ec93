// What the layers and parameters of a box are called in all the copies that it stands for.
#pragma once

#include "graph/view/view.h"

namespace fusescope {

class CopyNames {
public:
    /// Names are relative to the layer `scope`, if there is one. `shifts` say how far each copy lies behind
    /// the first, among the ops.
    CopyNames(const Graph& graph, NodeId scope, std::span<const std::size_t> shifts)
        : graph_(graph), scope_(scope), shifts_(shifts) {}

    /// "h.0–11" for a fold of twelve.
    [[nodiscard]] std::string ofLayer(NodeId layer) const;
    /// The layers that a fused op took in.
    [[nodiscard]] std::string ofParts(NodeId op) const;
    /// The named tensors that an op reads, directly or through views, where the copies read different ones.
    [[nodiscard]] std::map<OperandPlace, std::string> ofOperands(NodeId op) const;

private:
    /// What is in the place of a layer or an op in another copy.
    [[nodiscard]] NodeId twinOf(NodeId node, std::size_t shift) const;
    [[nodiscard]] std::string relative(std::string_view path, std::size_t shift) const;
    [[nodiscard]] std::vector<NodeId> sourcesOf(NodeId op) const;
    template <class ModuleAt>
    [[nodiscard]] std::string ofModules(const ModuleAt& moduleAt) const;

    const Graph& graph_;
    NodeId scope_;
    std::span<const std::size_t> shifts_;
};

} // namespace fusescope
