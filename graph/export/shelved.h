// A JSON array that holds each distinct value once.
#pragma once

#include "graph/export/json_parts.h"

#include <unordered_map>

namespace fusescope {

class Shelved {
public:
    /// Returns its index.
    std::size_t add(const json::Json& value) {
        const auto [entry, isNew] = indices_.try_emplace(json::text(value), texts_.size());
        if (isNew) {
            texts_.push_back(&entry->first);
            bytes_ += entry->first.size() + 2;
        }
        return entry->second;
    }

    [[nodiscard]] std::size_t size() const { return texts_.size(); }
    [[nodiscard]] std::size_t bytes() const { return bytes_; }

    /// Of its first `count` values.
    [[nodiscard]] std::string text(std::size_t count) const {
        std::string all = "[";
        for (const std::string* each : texts_ | std::views::take(count)) {
            all.append(all.size() > 1 ? ",\n" : "").append(*each);
        }
        return all + "]";
    }

private:
    std::unordered_map<std::string, std::size_t> indices_;
    std::vector<const std::string*> texts_;
    std::size_t bytes_ = 0;
};

} // namespace fusescope
