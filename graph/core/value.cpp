#include "graph/core/value.h"

namespace fusescope {

std::optional<double> Value::number() const {
    if (const auto* integer = as<std::int64_t>()) {
        return static_cast<double>(*integer);
    }
    if (const auto* real = as<double>()) {
        return *real;
    }
    return std::nullopt;
}

std::vector<std::int64_t> Value::integers() const {
    std::vector<std::int64_t> result;
    forEachLeaf([&](const Value& leaf) {
        if (const auto* integer = leaf.as<std::int64_t>()) {
            result.push_back(*integer);
        }
    });
    return result;
}

Value Value::list(const std::vector<std::int64_t>& integers) {
    List items(integers.size());
    for (std::size_t i = 0; i < integers.size(); ++i) {
        items[i].data = integers[i];
    }
    return {std::move(items)};
}

} // namespace fusescope
