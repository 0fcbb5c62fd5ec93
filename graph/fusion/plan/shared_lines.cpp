#include "graph/fusion/plan/shared_lines.h"

#include "graph/core/node_maps.h"

#include <algorithm>

namespace fusescope {

SharedLines::SharedLines(const Graph& recording, const Fusions& fusions, std::string_view rule)
    : recording_(recording) {
    ByOp<const Candidate*> takers(recording);
    std::vector<std::map<std::string_view, std::set<OpKind>>> replaced(recording.sites().size());
    const auto isOfRule = [&](const Candidate& candidate) { return candidate.rule == rule; };
    for (const Candidate& candidate : fusions.candidates | std::views::filter(isOfRule)) {
        for (const NodeId op : candidate.ops) {
            takers[op] = takers[op] != nullptr && takers[op]->spelling ? takers[op] : &candidate;
            if (const SiteId site = recording.op(op).site; site && candidate.spelling) {
                replaced[site.index()][candidate.spelling->code].insert(recording.meaning(op).kind);
            }
        }
    }
    // Ops in a row with one line are one run of that line, in which other ops may stay beside the edit.
    for (auto begin = recording.ops().begin(), end = begin; begin != recording.ops().end(); begin = end) {
        const SiteId site = recording.op(*begin).site;
        end = std::find_if(begin, recording.ops().end(),
                           [&](NodeId op) { return recording.op(op).site != site; });
        if (!site) {
            continue;
        }
        for (const auto& edit : replaced[site.index()]) {
            const auto isReplaced = [&](NodeId op) {
                return takers[op] != nullptr && takers[op]->spelling &&
                       takers[op]->spelling->code == edit.first;
            };
            const bool holds = std::any_of(begin, end, isReplaced);
            if (std::any_of(begin, end, [&](NodeId op) {
                    return edit.second.contains(recording.meaning(op).kind) && !isReplaced(op) &&
                           (!holds || takers[op] != nullptr);
                })) {
                shared_.emplace(site, edit.first);
            }
        }
    }
}

std::set<SiteId> SharedLines::of(const Candidate& candidate) const {
    std::set<SiteId> sites;
    for (const NodeId op : candidate.ops) {
        if (const SiteId site = recording_.op(op).site;
            candidate.spelling && shared_.contains({site, candidate.spelling->code})) {
            sites.insert(site);
        }
    }
    return sites;
}

} // namespace fusescope
