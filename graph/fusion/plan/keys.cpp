#include "graph/fusion/plan/keys.h"

#include "graph/core/error.h"

#include <charconv>
#include <fmt/format.h>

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

OpNames::OpNames(const Graph& recording) : recording_(recording), positions_(recording) {
    const std::vector<std::uint32_t> names = nameNumbers(recording);
    std::map<NodeId, std::vector<std::uint32_t>> counts; // By layer call that has ops to come, and by name.
    for (const NodeId op : recording.ops()) {
        const NodeId layer = recording.parent(op);
        const std::uint32_t name = names[recording.op(op).schema.index()];
        std::vector<std::uint32_t>& own = counts[layer];
        own.resize(std::max<std::size_t>(own.size(), name + 1));
        positions_[op] = own[name]++;
        for (NodeId ended = layer; ended && recording.rangeOf(ended).end == recording.rangeOf(op).end;
             ended = recording.parent(ended)) {
            counts.erase(ended);
        }
    }
}

OpName OpNames::of(RecordedId op) const {
    const NodeId layer = recording_.parent(op);
    return {layer ? recording_.name(layer) : "", layer ? recording_.layer(layer).call : 0, positions_[op],
            recording_.name(op)};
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
        const NodeId layer = recording_.parent(op);
        add(layer ? std::string_view(recording_.name(layer)) : "");
        add(std::to_string(layer ? recording_.layer(layer).call : 0));
        add(recording_.name(op));
        add(std::to_string(positions_[op]));
    }
    return CandidateKey{hash};
}

} // namespace fusescope
