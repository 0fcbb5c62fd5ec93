#include "graph/protocol/messages.h"

#include "graph/core/text.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace fusescope {
namespace {

using Json = nlohmann::json;

template <class T>
concept Message = requires { T::forEachField([](const char*, auto) {}); };
template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
template <class T>
concept Sequence =
    std::same_as<T, std::vector<typename T::value_type>> || std::same_as<T, std::set<CandidateKey>>;

template <class T>
Json encode(const T& value) {
    if constexpr (Message<T>) {
        Json object;
        T::forEachField([&](const char* name, auto member) { object[name] = encode(value.*member); });
        return object;
    } else if constexpr (Optional<T>) {
        return value ? encode(*value) : Json();
    } else if constexpr (Sequence<T>) {
        Json items = Json::array();
        for (const auto& item : value) {
            items.push_back(encode(item));
        }
        return items;
    } else if constexpr (std::same_as<T, CandidateKey>) {
        return keyText(value);
    } else if constexpr (std::same_as<T, RecordedId>) {
        return value.index();
    } else if constexpr (std::same_as<T, std::string>) { // A path need not be UTF-8, and JSON's text must.
        return printable(value) == value ? Json(value)
                                         : Json(std::vector<unsigned char>(value.begin(), value.end()));
    } else {
        return value;
    }
}

/// A field that the JSON lacks keeps its default.
template <class T>
void decode(const Json& json, T& value) {
    if constexpr (Message<T>) {
        T::forEachField([&](const char* name, auto member) {
            if (json.contains(name)) {
                decode(json.at(name), value.*member);
            }
        });
    } else if constexpr (Optional<T>) {
        if (!json.is_null()) {
            decode(json, value.emplace());
        }
    } else if constexpr (Sequence<T>) {
        for (const Json& each : json) {
            typename T::value_type item{};
            decode(each, item);
            value.insert(value.end(), std::move(item));
        }
    } else if constexpr (std::same_as<T, CandidateKey>) {
        value = parseKey(json.get<std::string>());
    } else if constexpr (std::same_as<T, RecordedId>) {
        value = RecordedId(NodeId(json.get<std::size_t>()));
    } else if constexpr (std::same_as<T, std::string>) {
        const auto bytes =
            json.is_array() ? json.get<std::vector<unsigned char>>() : std::vector<unsigned char>();
        value = json.is_array() ? std::string(bytes.begin(), bytes.end()) : json.get<std::string>();
    } else {
        json.get_to(value);
    }
}

} // namespace

std::string storedRequest(const Request& request) {
    Json stored = encode(request);
    stored["dims"] = join(request.dims, "\n");
    stored.erase("trust");
    return stored.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::optional<Request> restoredRequest(const std::string& text) {
    Request request;
    try {
        Json stored = Json::parse(text);
        stored["dims"] = split(stored.value("dims", ""), '\n');
        stored.erase("trust"); // No file may grant that.
        decode(stored, request);
    } catch (const Json::exception&) {
        return std::nullopt;
    }
    return request.source.empty() ? std::nullopt : std::optional(request);
}

std::string orderText(const WorkOrder& order) {
    return encode(order).dump(1, ' ', false, Json::error_handler_t::replace);
}

WorkOrder parseOrder(std::string_view text) {
    WorkOrder order;
    decode(Json::parse(text), order);
    return order;
}

} // namespace fusescope
