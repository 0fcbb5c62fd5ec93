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

/// `TensorId` says what stands for a tensor: a node in a graph, or a register in a program.
template <class TensorId>
struct BasicValue {
    using List = std::vector<BasicValue>;
    using Data = std::variant<std::monostate, bool, std::int64_t, double, std::complex<double>, std::string,
                              Symbol, TensorId, List>;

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
    [[nodiscard]] TensorId tensor() const { return as<TensorId>() != nullptr ? *as<TensorId>() : TensorId(); }
    [[nodiscard]] std::optional<double> number() const;
    /// An integer or a list of them; empty for anything else.
    [[nodiscard]] std::vector<std::int64_t> integers() const;

    static BasicValue list(const std::vector<std::int64_t>& integers);

    /// Calls `visit` with each value that is not a list, in order.
    template <class Visit>
    void forEachLeaf(const Visit& visit) const {
        if (const List* items = as<List>()) {
            for (const BasicValue& item : *items) {
                item.forEachLeaf(visit);
            }
        } else {
            visit(*this);
        }
    }

    template <class Visit>
    void forEachTensor(const Visit& visit) const {
        forEachLeaf([&](const BasicValue& leaf) {
            if (const TensorId id = leaf.tensor()) {
                visit(id);
            }
        });
    }
};

using Value = BasicValue<NodeId>;

/// The same value, with `rename(id)` in the place of each tensor.
template <class From, class Rename, class To = std::invoke_result_t<Rename, From>>
BasicValue<To> withTensors(const BasicValue<From>& value, const Rename& rename) {
    BasicValue<To> renamed{.isDefault = value.isDefault, .written = value.written};
    std::visit(
        [&]<class Data>(const Data& data) {
            if constexpr (std::is_same_v<Data, From>) {
                renamed.data = rename(data);
            } else if constexpr (std::is_same_v<Data, typename BasicValue<From>::List>) {
                auto& items = renamed.data.template emplace<typename BasicValue<To>::List>();
                for (const BasicValue<From>& item : data) {
                    items.push_back(withTensors(item, rename));
                }
            } else {
                renamed.data = data;
            }
        },
        value.data);
    return renamed;
}

} // namespace fusescope
