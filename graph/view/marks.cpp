#include "graph/view/marks.h"

#include "graph/view/grouping.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace fusescope {
namespace {

class Marker {
public:
    using Pick = RegionPool::Pick;

    Marker(View& view, const Overlay& overlay, const OpDigest& digest, const Twins& twins)
        : view_(view), graph_(*view.graph), overlay_(overlay), pool_(overlay.pool), digest_(digest),
          twins_(twins), holder_(view.boxes.size(), nobody), counts_(view.boxes.size(), nobody) {}

    void add(Pick pick) {
        const std::span<const std::uint32_t> ops = overlay_.opsOf(pick.entry);
        const bool isOutside = findBoxes(ops);
        whole_.clear();
        NodeId rest;
        for (const BoxId box : found_) {
            const std::size_t count = std::exchange(counts_[box.index()], nobody);
            if (const Contents* contents = view_[box].contents.get();
                contents == nullptr || (count > 0 && count == std::reduce(contents->opsByCategory.begin(),
                                                                          contents->opsByCategory.end()))) {
                whole_.push_back(box);
            } else if (count > 0) {
                rest = view_[box].card ? view_[box].card->members.front() : view_[box].node;
            }
        }
        if (!whole_.empty()) {
            mark(pick, whole_, rest, isOutside);
        } else if (!found_.empty() && !isCompilers(pick.state)) {
            tally(pick, *std::ranges::find_if(ops, [&](std::size_t op) { return bool{view_.opBoxes[op]}; }));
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
        for (auto& [op, each] : tallies_ | std::views::values) {
            view_.marks.inside[view_.opBoxes[op]] = std::move(each);
        }
    }

private:
    static constexpr std::size_t nobody = std::numeric_limits<std::size_t>::max();

    /// Counts the ops in each box. Returns whether any is outside the one layer that is shown.
    bool findBoxes(std::span<const std::uint32_t> ops) {
        bool isOutside = false;
        found_.clear();
        for (const std::size_t op : ops) {
            const OpDigest::Traits traits = digest_.traits[op];
            if (const BoxId box = view_.opBoxes[op]) {
                std::size_t& count = counts_[box.index()];
                if (count == nobody) {
                    count = 0;
                    found_.push_back(box);
                }
                count += traits.isView ? 0U : 1U;
            } else if (view_.only && !traits.isView && !traits.isFolded) {
                isOutside = true;
            }
        }
        std::ranges::sort(found_);
        return isOutside;
    }

    void noteMark(std::size_t id, std::size_t mark) {
        std::vector<std::uint32_t>& byId = view_.marks.byId;
        const std::size_t index = id - view_.marks.lowestId;
        byId.resize(std::max(byId.size(), index + 1));
        byId[index] = static_cast<std::uint32_t>(mark + 1);
    }

    /// Copies that are folded onto one another share boxes, and so a mark.
    void mark(Pick pick, std::vector<BoxId>& members, NodeId rest, bool isOutside) {
        std::vector<Mark>& all = view_.marks.all;
        const std::size_t id = pool_.idOf(pick.entry);
        const std::uint32_t label = pool_.entries[pick.entry].label;
        const auto isHeld = [&](BoxId box) { return holder_[box.index()] != nobody; };
        for (const BoxId box :
             std::span(members).first(std::ranges::all_of(members, isHeld) ? members.size() : 0)) {
            const std::size_t other = holder_[box.index()];
            if (std::ranges::includes(members, members_[other]) && labels_[other] == label &&
                all[other].region.state == pick.state &&
                (members == members_[other] || all[other].spansCopies)) {
                all[other].ids.push_back(id);
                noteMark(id, other);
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
            noteMark(id, all.size());
            all.push_back({pool_.describe(pick), {id}, {}, rest, spansCopies, isOutside});
            labels_.push_back(label);
            members_.push_back(members);
        }
    }

    /// Counts it once, in the layer of its last op, unless that is a copy which is folded away.
    void tally(Pick pick, std::size_t op) {
        const BoxId box = view_.opBoxes[op];
        if (twins_.ops.empty() || !twins_.ops[op]) {
            Tally& sum = tallies_.try_emplace(box, op, Tally()).first->second.second;
            ++(pool_.entries[pick.entry].isEstimate && pick.state == RegionState::Proposed
                   ? sum.estimates
                   : sum.byState.at(static_cast<std::size_t>(pick.state)));
            sum.ids.push_back(pool_.idOf(pick.entry));
        }
    }

    /// A tensor that has a box is in the region that makes it, if that reads it too.
    void includeTensors() {
        for (const Link& link : view_.links) {
            const Box& box = view_[link.from];
            const NodeId maker = box.kind == BoxKind::Tensor ? graph_.tensor(box.node).producer : NodeId();
            const BoxId source = maker ? view_.boxOf(maker) : BoxId();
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
        const NodeId shown = op ? overlay_.shown[op] : NodeId();
        return shown && view_.boxOf(shown) == obstacle;
    }

    View& view_;
    const Graph& graph_;
    const Overlay& overlay_;
    const RegionPool& pool_;
    const OpDigest& digest_;
    const Twins& twins_;
    std::vector<std::size_t> holder_;                        ///< By box, its mark.
    std::vector<std::vector<BoxId>> members_;                ///< By mark.
    std::vector<std::uint32_t> labels_;                      ///< By mark.
    std::map<BoxId, std::pair<std::size_t, Tally>> tallies_; ///< With an op by which to find the box again.
    // Of the region at hand:
    std::vector<BoxId> found_;
    std::vector<std::size_t> counts_; ///< By box, how many of its ops are there, not counting views.
    std::vector<BoxId> whole_;        ///< The boxes that hold no other ops.
};

} // namespace

void addMarks(View& view, const Overlay& overlay, const OpDigest& digest, const Twins& twins) {
    view.marks.lowestId = overlay.pool.firstId;
    Marker marker(view, overlay, digest, twins);
    for (const RegionPool::Pick pick : overlay.picks()) {
        marker.add(pick);
    }
    marker.finish();
}

} // namespace fusescope
