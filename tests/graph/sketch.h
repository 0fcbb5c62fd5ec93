// Builds small graphs by hand, and seeded random ones.
#pragma once

#include "graph/core/builder.h"

namespace fusescope::testing {

class Sketch {
public:
    NodeId input(const std::string& name = "x", Shape shape = {2, 4});
    NodeId parameter(const std::string& name, Shape shape = {4, 4});
    void enter(const std::string& path, const std::string& type = "Block");
    void leave() { open_.pop_back(); }
    /// Returns its result. A `number` is one more argument.
    NodeId op(const std::string& name, const std::vector<NodeId>& operands, Shape shape = {2, 4},
              std::optional<double> number = std::nullopt);
    /// A view of `tensor`.
    NodeId view(NodeId tensor);
    void edge(NodeId fromResult, NodeId toResult, EdgeKind kind);
    std::shared_ptr<const Graph> finish(const std::vector<NodeId>& outputs);

    /// Nested layers with skips, fans, views, and edges of every kind.
    static std::shared_ptr<const Graph> random(unsigned seed, int ops);

private:
    Tensor newTensor(Shape shape, Origin origin, const std::string& name);
    NodeId run(const std::string& name, std::vector<Value> arguments, Tensor result);
    [[nodiscard]] NodeId layer() const { return open_.empty() ? NodeId() : open_.back(); }

    GraphBuilder builder_;
    std::vector<NodeId> open_;
    std::map<std::string, ModuleId> modules_;
    std::map<std::pair<std::string, std::size_t>, SchemaId> schemas_;
    std::map<Shape, TypeId> types_;
    std::size_t storages_ = 0;
};

} // namespace fusescope::testing
