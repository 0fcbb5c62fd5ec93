// torch 2.8's functorch headers include nlohmann/json, which its wheels lack, for functions that we
// never call. These declarations let them compile.
#pragma once

#if __has_include_next(<nlohmann/json.hpp>)
#include_next <nlohmann/json.hpp>
#else
#include <string>

namespace nlohmann {
struct json {
    json();
    template <class Value>
    explicit json(const Value&);
    static json parse(const std::string&);
    std::string dump() const;
    template <class Value>
    Value get() const;
};
} // namespace nlohmann
#endif
