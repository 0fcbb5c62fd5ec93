#include "graph/core/value.h"

namespace fusescope {

template <class TensorId>
std::optional<double> BasicValue<TensorId>::number() const {
    if (const auto* integer = as<std::int64_t>()) {
        return static_cast<double>(*integer);
    }
    if (const auto* real = as<double>()) {
        return *real;
    }
    return std::nullopt;
}

template <class TensorId>
std::vector<std::int64_t> BasicValue<TensorId>::integers() const {
    std::vector<std::int64_t> result;
    forEachLeaf([&](const BasicValue& leaf) {
        if (const auto* integer = leaf.template as<std::int64_t>()) {
            result.push_back(*integer);
        }
    });
    return result;
}

template <class TensorId>
BasicValue<TensorId> BasicValue<TensorId>::list(const std::vector<std::int64_t>& integers) {
    List items(integers.size());
    for (std::size_t i = 0; i < integers.size(); ++i) {
        items[i].data = integers[i];
    }
    return {std::move(items)};
}

template struct BasicValue<NodeId>;
template struct BasicValue<Register>;

} // namespace fusescope
