#include "graph/view/marks.h"

#include "graph/analysis/aliases.h"
#include "graph/view/grouping.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace fusescope {
namespace {

class Marker {
public:
    Marker(View& view, std::span<const NodeId> shown)
        : view_(view), graph_(*view.graph), shown_(shown), holder_(view.boxes.size(), nobody) {}

    void add(const Region& region) {
        // By box, how many of its ops are there, not counting views.
        std::map<BoxId, std::size_t> found;
        std::set<NodeId> seen;
        bool isOutside = false;
        for (const RecordedId recorded : region.ops) {
            const NodeId op = shown_[recorded.index()];
            if (const BoxId box = op ? view_.boxOf[op.index()] : BoxId(); box && seen.insert(op).second) {
                found[box] += isView(graph_, op) ? 0U : 1U;
            } else if (op && !box && view_.options.only && !isView(graph_, op) && !graph_.op(op).folded) {
                isOutside = true;
            }
        }
        std::vector<BoxId> members;
        NodeId rest;
        for (const auto& [box, count] : found) {
            if (const Contents* contents = view_[box].contents.get();
                contents == nullptr || (count > 0 && count == std::reduce(contents->opsByCategory.begin(),
                                                                          contents->opsByCategory.end()))) {
                members.push_back(box);
            } else {
                rest = count == 0        ? rest
                       : view_[box].card ? view_[box].card->members.front()
                                         : view_[box].node;
            }
        }
        if (!members.empty()) {
            mark(region, members, rest, isOutside);
        } else if (!found.empty() && !isCompilers(region.state)) {
            tally(region);
        }
    }

    void finish() {
        includeTensors();
        for (std::size_t link = 0; link < view_.links.size(); ++link) {
            const BoxId from = view_.links[link].from;
            if (std::ranges::any_of(view_.links[link].to,
                                    [&](BoxId to) { return blocks(from, to) || blocks(to, from); })) {
                view_.marks.blockingLinks.insert(link);
            }
        }
        const std::vector<std::vector<BoxId>> frames = frameTogether(view_, members_);
        for (std::uint32_t mark = 0; mark < frames.size(); ++mark) {
            view_.marks.all[mark].frames = frames[mark];
            std::ranges::for_each(frames[mark], [&](BoxId frame) { view_.boxes[frame.index()].mark = mark; });
        }
        for (const auto& [op, each] : tallies_ | std::views::values) {
            view_.marks.inside[view_.boxOf[op.index()]] = each;
        }
    }

private:
    static constexpr std::size_t nobody = std::numeric_limits<std::size_t>::max();

    /// Copies that are folded onto one another share boxes, and so a mark.
    void mark(const Region& region, std::vector<BoxId> members, NodeId rest, bool isOutside) {
        std::vector<Mark>& all = view_.marks.all;
        const auto isHeld = [&](BoxId box) { return holder_[box.index()] != nobody; };
        for (const BoxId box : std::ranges::all_of(members, isHeld) ? members : std::vector<BoxId>()) {
            const std::size_t other = holder_[box.index()];
            if (std::ranges::includes(members, members_[other]) && all[other].region.label == region.label &&
                all[other].region.state == region.state &&
                (members == members_[other] || all[other].spansCopies)) {
                all[other].ids.push_back(region.id);
                view_.marks.byId[region.id] = other;
                return;
            }
        }
        // A region that runs from one copy of a fold into the next finds a box there taken by another.
        const auto taken = std::ranges::find_if(members, isHeld);
        const bool spansCopies = taken != members.end();
        for (BoxId around = spansCopies ? *taken : BoxId(); around && !rest; around = view_[around].parent) {
            rest = view_[around].copies > 1 ? view_[around].node : rest;
        }
        std::erase_if(members, isHeld);
        if (!members.empty()) {
            std::ranges::for_each(members, [&](BoxId box) { holder_[box.index()] = all.size(); });
            view_.marks.byId[region.id] = all.size();
            all.push_back({region, {region.id}, {}, rest, spansCopies, isOutside});
            all.back().region.ops.clear();
            members_.push_back(std::move(members));
        }
    }

    /// Counts it once, in the layer of its last op, unless that is a copy which is folded away.
    void tally(const Region& region) {
        const NodeId op =
            shown_[std::ranges::find_if(region.ops.rbegin(), region.ops.rend(), [&](RecordedId each) {
                       return shown_[each.index()] && view_.boxOf[shown_[each.index()].index()];
                   })->index()];
        const BoxId box = view_.boxOf[op.index()];
        if (std::ranges::any_of(
                view_[box].card ? std::span(std::as_const(view_[box].card->members))
                                : std::span(&view_[box].node, 1),
                [&](NodeId member) { return member == op || commonLayer(graph_, op, member) == member; })) {
            Tally& sum = tallies_.try_emplace(box, op, Tally()).first->second.second;
            ++(region.isEstimate && region.state == RegionState::Proposed
                   ? sum.estimates
                   : sum.byState.at(static_cast<std::size_t>(region.state)));
            sum.ids.push_back(region.id);
        }
    }

    /// A tensor that has a box is in the region that makes it, if that reads it too.
    void includeTensors() {
        for (const Link& link : view_.links) {
            const Box& box = view_[link.from];
            const NodeId maker = box.kind == BoxKind::Tensor ? graph_.tensor(box.node).producer : NodeId();
            const BoxId source = maker ? view_.boxOf[maker.index()] : BoxId();
            const std::size_t mark = source ? holder_[source.index()] : nobody;
            if (mark != nobody && holder_[link.from.index()] == nobody &&
                std::ranges::any_of(link.to, [&](BoxId to) { return holder_[to.index()] == mark; })) {
                members_[holder_[link.from.index()] = mark].push_back(link.from);
            }
        }
    }

    [[nodiscard]] bool blocks(BoxId obstacle, BoxId member) const {
        const std::size_t mark = holder_[member.index()];
        const RecordedId op = mark != nobody ? view_.marks.all[mark].region.obstacle : RecordedId();
        const NodeId shown = op ? shown_[op.index()] : NodeId();
        return shown && view_.boxOf[shown.index()] == obstacle;
    }

    View& view_;
    const Graph& graph_;
    std::span<const NodeId> shown_;
    std::vector<std::size_t> holder_;                   ///< By box, its mark.
    std::vector<std::vector<BoxId>> members_;           ///< By mark.
    std::map<BoxId, std::pair<NodeId, Tally>> tallies_; ///< With an op by which to find the box again.
};

} // namespace

void addMarks(View& view, const Overlay& overlay) {
    if (!overlay.regions.empty()) {
        Marker marker(view, overlay.shown);
        std::ranges::for_each(overlay.regions, [&](const Region& region) { marker.add(region); });
        marker.finish();
    }
}

} // namespace fusescope
