// From the nodes of one graph to those of another.
#pragma once

#include "graph/core/ids.h"

#include <vector>

namespace fusescope {

/// By node of one graph, a node of the other, or no id. It takes no room where the two graphs are the same.
template <class To>
class Renumbering {
public:
    Renumbering() = default;
    explicit Renumbering(std::vector<To> table) : size_(table.size()), table_(std::move(table)) {}
    /// For a graph of that many nodes, each of which keeps its id.
    static Renumbering identity(std::size_t size) {
        Renumbering same;
        same.size_ = size;
        return same;
    }

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] bool isIdentity() const { return table_.size() != size_; }
    [[nodiscard]] To operator[](NodeId from) const { return isIdentity() ? To(from) : table_[from.index()]; }

private:
    std::size_t size_ = 0;
    std::vector<To> table_;
};

} // namespace fusescope
