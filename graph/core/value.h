// An argument of an op, as the dispatcher received it.
#pragma once

#include "graph/core/ids.h"

#include <complex>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace fusescope {

/// A dtype, device, layout or memory format by name, or the type of an object that is not kept.
struct Symbol {
    std::string name;
};

struct Value {
    using List = std::vector<Value>;
    using Data = std::variant<std::monostate, bool, std::int64_t, double, std::complex<double>, std::string,
                              Symbol, NodeId, List>;

    Data data;
    bool isDefault = false; ///< Equal to the schema's default.
    bool written = false;   ///< The op writes to this tensor, or to these tensors.

    template <class T>
    [[nodiscard]] const T* as() const {
        return std::get_if<T>(&data);
    }

    [[nodiscard]] bool isNone() const { return as<std::monostate>() != nullptr; }
    [[nodiscard]] bool isTrue() const { return as<bool>() != nullptr && *as<bool>(); }
    /// The tensor that this value is, or no id.
    [[nodiscard]] NodeId tensor() const { return as<NodeId>() != nullptr ? *as<NodeId>() : NodeId(); }
    [[nodiscard]] std::optional<double> number() const;
    /// An integer or a list of them; empty for anything else.
    [[nodiscard]] std::vector<std::int64_t> integers() const;

    static Value list(const std::vector<std::int64_t>& integers);

    /// Calls `visit` with each value that is not a list, in order.
    template <class Visit>
    void forEachLeaf(const Visit& visit) const {
        if (const List* items = as<List>()) {
            for (const Value& item : *items) {
                item.forEachLeaf(visit);
            }
        } else {
            visit(*this);
        }
    }

    template <class Visit>
    void forEachTensor(const Visit& visit) const {
        forEachLeaf([&](const Value& leaf) {
            if (const NodeId id = leaf.tensor()) {
                visit(id);
            }
        });
    }
};

} // namespace fusescope
