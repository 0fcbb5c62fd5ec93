#include "graph/fusion/plan/keys.h"

#include "graph/core/error.h"

#include <charconv>
#include <fmt/format.h>
#include <unordered_map>

namespace fusescope {

std::string keyText(CandidateKey key) {
    return fmt::format("{:016x}", static_cast<std::uint64_t>(key));
}

CandidateKey parseKey(std::string_view text) {
    std::uint64_t key = 0;
    std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), key, 16);
    if (keyText(CandidateKey{key}) != text) {
        throw UsageError(fmt::format("'{}' is not a candidate's key.", text),
                         "Take one from: fusescope fuse SOURCE --json");
    }
    return CandidateKey{key};
}

OpNames::OpNames(const Graph& recording) : recording_(recording), positions_(recording.size()) {
    std::unordered_map<std::string_view, std::uint64_t> names;
    std::unordered_map<std::uint64_t, std::uint32_t> counts; // By layer call and name.
    for (const NodeId op : recording.ops()) {
        const std::uint64_t name = names.try_emplace(recording.name(op), names.size()).first->second;
        positions_[op.index()] = counts[(std::uint64_t{recording.parent(op).index()} << 32U) | name]++;
    }
}

OpName OpNames::of(RecordedId op) const {
    const NodeId layer = recording_.parent(op);
    return {layer ? recording_.name(layer) : "", layer ? recording_.layer(layer).call : 0,
            positions_[op.index()], recording_.name(op)};
}

CandidateKey OpNames::keyOf(std::string_view rule, std::span<const RecordedId> ops, std::size_t twin) const {
    std::uint64_t hash = 0xCBF29CE484222325U; // FNV-1a, since std::hash may differ between builds.
    const auto add = [&](std::string_view text) {
        for (const char byte : text) {
            hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3U;
        }
        hash *= 0x100000001B3U; // A zero byte ends the field.
    };
    add(rule);
    add(std::to_string(twin));
    for (const RecordedId op : ops) {
        const OpName name = of(op);
        add(name.layer);
        add(std::to_string(name.call));
        add(name.op);
        add(std::to_string(name.position));
    }
    return CandidateKey{hash};
}

} // namespace fusescope
