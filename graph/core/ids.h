// Typed indices, so that one kind of id cannot be passed as another.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>

namespace fusescope {

/// An index into one flat array. A default-made id refers to nothing and is false.
template <class Tag>
class Id {
public:
    constexpr Id() = default;
    constexpr explicit Id(std::size_t index) : value_(static_cast<std::uint32_t>(index)) {}

    [[nodiscard]] constexpr std::size_t index() const { return value_; }
    constexpr explicit operator bool() const { return value_ != none; }
    constexpr auto operator<=>(const Id&) const = default;

private:
    static constexpr std::uint32_t none = std::numeric_limits<std::uint32_t>::max();
    std::uint32_t value_ = none;
};

/// A node of one Graph.
using NodeId = Id<struct NodeTag>;

/// A node of the recording, where a rewritten graph is at hand too. It serves as the NodeId that it is in the
/// recording, but no NodeId passes for one unasked.
struct RecordedId : NodeId {
    constexpr RecordedId() = default;
    constexpr explicit RecordedId(NodeId inRecording) : NodeId(inRecording) {}
};

/// Holds a tensor in a program, or in the body of a composite op.
using Register = Id<struct RegisterTag>;
using ModuleId = Id<struct ModuleTag>;
using SchemaId = Id<struct SchemaTag>;
using SiteId = Id<struct SiteTag>;
using MethodId = Id<struct MethodTag>;
using StorageId = Id<struct StorageTag>;
using TypeId = Id<struct TypeTag>;

} // namespace fusescope

template <class Tag>
struct std::hash<fusescope::Id<Tag>> { // NOLINT(bugprone-std-namespace-modification): Id is our type.
    std::size_t operator()(fusescope::Id<Tag> id) const noexcept { return id.index(); }
};

template <>
struct std::hash<fusescope::RecordedId> : std::hash<fusescope::NodeId> {};
