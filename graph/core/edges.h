// The edges of a graph, and the packed lists that hold them.
#pragma once

#include "graph/core/ids.h"

#include <ranges>
#include <span>

namespace fusescope {

/// The numbers are stored in .fsr files.
enum class EdgeKind : std::uint8_t {
    Data,
    Write,  ///< A write reaches a reader through an alias.
    Order,  ///< From the previous invocation on the same state.
    Escape, ///< Data left torch and may have come back here.
};

struct Edge {
    NodeId from;
    NodeId to;
    EdgeKind kind = EdgeKind::Data;
};

/// An edge as one of its nodes keeps it.
class EdgeEnd {
public:
    static constexpr std::size_t mostNodes = std::size_t{1} << 30U;

    EdgeEnd() = default;
    EdgeEnd(NodeId other, EdgeKind kind)
        : bits_(static_cast<std::uint32_t>((other.index() << 2U) | static_cast<std::size_t>(kind))) {}

    [[nodiscard]] NodeId other() const { return NodeId(bits_ >> 2U); }
    [[nodiscard]] EdgeKind kind() const { return static_cast<EdgeKind>(bits_ & 3U); }

private:
    std::uint32_t bits_ = 0;
};

/// The edges into one node, or those from it. Like a span, it owns nothing.
class Edges : public std::ranges::view_base {
public:
    class Iterator {
    public:
        using value_type = Edge;                // NOLINT(readability-identifier-naming)
        using difference_type = std::ptrdiff_t; // NOLINT(readability-identifier-naming)

        Iterator() = default;
        Iterator(NodeId node, const EdgeEnd* end) : node_(node), end_(end) {}

        Edge operator*() const { // Every edge runs from the lower id to the higher.
            return end_->other() < node_ ? Edge{end_->other(), node_, end_->kind()}
                                         : Edge{node_, end_->other(), end_->kind()};
        }
        Iterator& operator++() { return *this = {node_, end_ + 1}; }
        Iterator& operator--() { return *this = {node_, end_ - 1}; }
        Iterator operator++(int) { return {node_, end_++}; }
        Iterator operator--(int) { return {node_, end_--}; }
        bool operator==(const Iterator& other) const { return end_ == other.end_; }

    private:
        NodeId node_;
        const EdgeEnd* end_ = nullptr;
    };

    Edges() = default;
    Edges(NodeId node, std::span<const EdgeEnd> ends) : node_(node), ends_(ends) {}

    [[nodiscard]] Iterator begin() const { return {node_, ends_.data()}; }
    [[nodiscard]] Iterator end() const { return {node_, ends_.data() + ends_.size()}; }
    [[nodiscard]] std::size_t size() const { return ends_.size(); }
    [[nodiscard]] bool empty() const { return ends_.empty(); }
    [[nodiscard]] Edge operator[](std::size_t index) const { return *Iterator(node_, &ends_[index]); }
    [[nodiscard]] Edge front() const { return (*this)[0]; }
    [[nodiscard]] Edge back() const { return (*this)[size() - 1]; }

private:
    NodeId node_;
    std::span<const EdgeEnd> ends_;
};

} // namespace fusescope

template <>
inline constexpr bool std::ranges::enable_borrowed_range<fusescope::Edges> = true; // NOLINT(*-naming)
