// The writes to one storage, kept so that a reader finds those that reach it without looking at the others.
#pragma once

#include "graph/core/ids.h"
#include "recorder/capture/footprint.h"

#include <functional>
#include <map>

namespace fusescope {

/// Writes are numbered from 0. A reader asks for those from some number on, since its tensor's node accounts
/// for the rest.
class WriteLog {
public:
    /// Makes a node that has an edge from each of these.
    using Join = std::function<NodeId(const std::vector<NodeId>&)>;

    [[nodiscard]] std::uint32_t count() const { return count_; }
    /// Forgets the writes that this one covers, and the end of one that it overlaps. It has a path from them,
    /// so later readers need only it.
    void add(Footprint footprint, NodeId op);
    /// The ops whose writes reach these bytes, in order.
    [[nodiscard]] std::vector<NodeId> writersOf(const Footprint& footprint, std::uint32_t first) const {
        return search(footprint, first).ops;
    }
    /// Nodes that have paths from those ops, and from no others. Where much the same bytes are read again and
    /// again, as the growing part of a cache is, many sources are joined into one for the next reader.
    /// Otherwise the edges would grow with the square of the steps.
    std::vector<NodeId> sourcesOf(const Footprint& footprint, std::uint32_t first, const Join& join);

private:
    struct Write {
        Footprint footprint;
        NodeId op;
        std::uint32_t number;
    };
    struct Search {
        std::vector<NodeId> ops;
        std::size_t looks = 0; ///< How many writes it looked at.
    };
    /// What a reader found that had many sources, or a long search.
    struct Reading {
        Footprint footprint;
        std::uint32_t first;
        std::uint32_t end;
        std::vector<NodeId> sources;
    };
    /// Writes of one period and about one extent within it, by where they start within it.
    using Band = std::multimap<std::int64_t, Write>;

    const Write& file(Write write);
    [[nodiscard]] Search search(const Footprint& footprint, std::uint32_t first) const;
    template <class Bands, class Visit>
    static void forEachNear(Bands& bands, const Footprint& footprint, const Visit& visit);

    std::map<std::pair<std::int64_t, std::int64_t>, Band>
        bands_;                       ///< By the period, and a bound on the extent.
    std::vector<Reading> readings_;   ///< The latest last.
    std::vector<Write> sinceReading_; ///< Every write since the first of those.
    std::uint32_t count_ = 0;
};

} // namespace fusescope
