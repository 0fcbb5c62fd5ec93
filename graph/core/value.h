// An argument of an op, as the dispatcher received it.
#pragma once

#include "graph/core/ids.h"
#include "graph/core/indirect.h"

#include <algorithm>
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

    bool operator==(const Symbol&) const = default;
};

/// `TensorId` says what stands for a tensor: a node in a graph, or a register in a program.
template <class TensorId>
struct BasicValue {
    using List = std::vector<BasicValue>;
    /// A recording has millions of these, so none of the alternatives is larger than a number.
    using Data = std::variant<std::monostate, bool, std::int64_t, double, Indirect<std::complex<double>>,
                              Indirect<std::string>, Indirect<Symbol>, TensorId, Indirect<List>>;

    [[no_unique_address]] Data data; ///< The flags fit into its padding.
    bool isDefault = false;          ///< Equal to the schema's default.
    bool written = false;            ///< The op writes to this tensor, or to these tensors.

    template <class T>
    [[nodiscard]] const T* as() const {
        if constexpr (sizeof(T) > sizeof(double)) {
            const auto* held = std::get_if<Indirect<T>>(&data);
            return held != nullptr ? &held->get() : nullptr;
        } else {
            return std::get_if<T>(&data);
        }
    }

    /// Calls `use` with what it holds, as as() would give it.
    template <class Use>
    [[nodiscard]] decltype(auto) visit(const Use& use) const {
        return std::visit(
            [&](const auto& held) -> decltype(auto) {
                if constexpr (requires { held.get(); }) {
                    return use(held.get());
                } else {
                    return use(held);
                }
            },
            data);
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

/// Whether two lists of arguments are the same, where `areAlike` says which tensors count as that.
template <class AreAlike>
bool areEqual(const Value::List& first, const Value::List& second, const AreAlike& areAlike) {
    return std::ranges::equal(first, second, [&](const Value& a, const Value& b) {
        return a.data.index() == b.data.index() && a.isDefault == b.isDefault && a.written == b.written &&
               a.visit([&]<class Data>(const Data& data) {
                   if constexpr (std::is_same_v<Data, NodeId>) {
                       return areAlike(data, b.tensor());
                   } else if constexpr (std::is_same_v<Data, Value::List>) {
                       return areEqual(data, *b.as<Data>(), areAlike);
                   } else {
                       return data == *b.as<Data>();
                   }
               });
    });
}

/// The same value, with `rename(id)` in the place of each tensor.
template <class From, class Rename, class To = std::invoke_result_t<Rename, From>>
BasicValue<To> withTensors(const BasicValue<From>& value, const Rename& rename) {
    using Renamed = BasicValue<To>::Data;
    Renamed renamed = value.visit([&]<class Data>(const Data& data) -> Renamed {
        if constexpr (std::is_same_v<Data, From>) {
            return rename(data);
        } else if constexpr (std::is_same_v<Data, typename BasicValue<From>::List>) {
            typename BasicValue<To>::List items;
            items.reserve(data.size());
            for (const BasicValue<From>& item : data) {
                items.push_back(withTensors(item, rename));
            }
            return items;
        } else {
            return data;
        }
    });
    return {std::move(renamed), value.isDefault, value.written};
}

} // namespace fusescope
