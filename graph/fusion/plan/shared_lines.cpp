#include "graph/fusion/plan/shared_lines.h"

#include "graph/core/node_maps.h"

#include <algorithm>

namespace fusescope {
namespace {

/// `code` replaces ops of these `kinds` on the line of `run`. `takers` are the candidates of its rule.
bool runsOtherwise(const Graph& recording, std::span<const NodeId> run, const ByOp<const Candidate*>& takers,
                   std::string_view code, const std::set<OpKind>& kinds) {
    bool holds = false;
    bool hasRival = false;
    std::set<OpKind> left;
    for (const NodeId op : run) {
        const Candidate* taker = takers[op];
        const std::string_view own =
            taker != nullptr && taker->spelling ? taker->spelling->code : std::string_view();
        if (!own.empty() && code.starts_with(own) &&
            (code == own || code.substr(own.size()) == ".contiguous()")) {
            holds = true;
        } else if (kinds.contains(recording.meaning(op).kind)) {
            left.insert(recording.meaning(op).kind);
            hasRival = hasRival || taker != nullptr;
        }
    }
    return holds ? hasRival || (kinds.size() > 1 && left == kinds) : !left.empty();
}

} // namespace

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
    // Ops in a row with one line are one run of that line, in which other ops may stay beside
    // the edit.
    for (auto begin = recording.ops().begin(), end = begin; begin != recording.ops().end(); begin = end) {
        const SiteId site = recording.op(*begin).site;
        end = std::find_if(begin, recording.ops().end(), [&](NodeId op) {
            return recording.op(op).site != site || recording.op(op).phase != recording.op(*begin).phase;
        });
        if (site && recording.op(*begin).phase == Phase::Forward) {
            auto& edits = replaced[site.index()];
            for (auto edit = edits.begin(); edit != edits.end();) {
                if (runsOtherwise(recording, {begin, end}, takers, edit->first, edit->second)) {
                    shared_.emplace(site, edit->first);
                    edit = edits.erase(edit);
                } else {
                    ++edit;
                }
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
