#include "graph/fusion/plan/abridged.h"

#include "graph/analysis/cost.h"

#include <algorithm>

namespace fusescope {
namespace {

using Cut = Abridgement::Cut;

constexpr std::size_t firstMiddleCopy = Abridgement::keptCopies / 4;
constexpr std::size_t lastMiddleCopy = Abridgement::keptCopies - firstMiddleCopy - 1;
constexpr std::size_t modelCopy = Abridgement::seamCopy - 1; ///< The one that those left out are made from.

bool isInMiddle(const Cut* cut, NodeId id) {
    return cut != nullptr && cut->copyOf(id) >= firstMiddleCopy && cut->copyOf(id) <= lastMiddleCopy;
}

/// Whether a node moves with the candidate that begins at `anchor`, when that is put into another copy.
bool movesWith(const Cut* cut, NodeId anchor, NodeId id) {
    constexpr std::size_t reach = 3;
    return cut != nullptr && id && cut->copyOf(id) < Abridgement::keptCopies &&
           std::max(id, anchor).index() - std::min(id, anchor).index() <= reach * cut->period;
}

/// Candidates are sorted by this: their rule, counted from 0, and their first op.
using Address = std::pair<std::uint32_t, NodeId>;

class Expander {
public:
    Expander(const Graph& recording, Abridged& abridged)
        : recording_(recording), abridged_(abridged), found_(abridged.fusions.candidates) {
        for (std::uint32_t rule = 0; const Candidate& candidate : found_) {
            rule += !addresses_.empty() && found_[addresses_.size() - 1].rule != candidate.rule ? 1U : 0U;
            addresses_.emplace_back(rule, candidate.ops.front());
        }
    }

    /// Whether the middle copies of every cut have the same candidates. It notes the successions.
    bool isSteady() {
        std::ptrdiff_t surplus = 0; // If each has a successor of its own, none is left over.
        for (std::size_t index = 0; index < found_.size(); ++index) {
            const NodeId anchor = anchorOf(index);
            const Cut* cut = cutAround(anchor);
            const std::vector<RecordedId>& ops = found_[index].ops;
            if (std::ranges::any_of(ops, [&](NodeId op) { return isInMiddle(cutAround(op), op); }) &&
                !std::ranges::all_of(ops, [&](NodeId op) { return movesWith(cut, anchor, op); })) {
                return false;
            }
            if (!isInMiddle(cut, anchor)) {
                continue;
            }
            surplus += (cut->copyOf(anchor) == lastMiddleCopy ? 1 : 0) -
                       (cut->copyOf(anchor) == firstMiddleCopy ? 1 : 0);
            if (cut->copyOf(anchor) < lastMiddleCopy) {
                const std::optional<std::size_t> next = successorOf(index, *cut);
                if (!next || !isRepeatedBy(index, *next, *cut)) {
                    return false;
                }
                abridged_.successions.emplace_back(index, *next);
            }
        }
        return surplus == 0;
    }

    Fusions expand() {
        const std::vector<Instance> instances = listInstances();
        std::vector<Address> places;
        places.reserve(instances.size());
        for (const Instance& instance : instances) {
            places.emplace_back(addresses_[instance.source].first,
                                placed(instance, anchorOf(instance.source)));
            abridged_.sources.push_back(instance.source);
        }
        const OpNames names(recording_);
        Fusions fusions{.rules = abridged_.fusions.rules,
                        .unsettled = abridged_.fusions.unsettled,
                        .recordingSize = recording_.size(),
                        .opsBefore = runningOpCount(recording_)};
        fusions.candidates.reserve(instances.size());
        fusions.keys->positions.reserve(instances.size());
        std::vector<std::size_t> chosen;
        for (const Instance& instance : instances) {
            fusions.add(candidateFor(instance, places), names);
            if (isInDefaultPlan(instance.source)) {
                chosen.push_back(fusions.candidates.size() - 1);
            }
        }
        fusions.defaultPlan = fusions.planOf(chosen);
        return fusions;
    }

private:
    /// A candidate of the recording.
    struct Instance {
        const Cut* cut = nullptr;
        std::uint32_t source = 0;
        std::uint32_t copiesLater = 0; ///< Than its source is, counted from the start of the stretch.
    };

    [[nodiscard]] NodeId anchorOf(std::size_t index) const { return addresses_[index].second; }
    [[nodiscard]] const Cut* cutAround(NodeId id) const { return abridged_.abridgement.cutAround(id); }
    [[nodiscard]] bool isInDefaultPlan(std::size_t index) const {
        return abridged_.fusions.isChosen(abridged_.fusions.defaultPlan, index);
    }

    /// Where in a list the like of a candidate is, which begins at `anchor`.
    [[nodiscard]] std::size_t placeIn(const std::vector<Address>& list, std::size_t index,
                                      NodeId anchor) const {
        const auto placeOf = [](const std::vector<Address>& sorted, Address address) {
            return static_cast<std::size_t>(std::ranges::lower_bound(sorted, address) - sorted.begin());
        };
        return placeOf(list, {addresses_[index].first, anchor}) +
               (index - placeOf(addresses_, addresses_[index]));
    }

    [[nodiscard]] std::optional<std::size_t> successorOf(std::size_t index, const Cut& cut) const {
        const Address address(addresses_[index].first, NodeId(anchorOf(index).index() + cut.period));
        const std::size_t place = placeIn(addresses_, index, address.second);
        return place < addresses_.size() && addresses_[place] == address ? std::optional(place)
                                                                         : std::nullopt;
    }

    [[nodiscard]] bool isRepeatedBy(std::size_t index, std::size_t next, const Cut& cut) const {
        const Candidate& a = found_[index];
        const Candidate& b = found_[next];
        const auto sameNode = [&](NodeId x, NodeId y) {
            const bool moves = movesWith(&cut, anchorOf(index), x);
            return moves == movesWith(&cut, anchorOf(next), y) &&
                   y == (moves ? NodeId(x.index() + cut.period) : x);
        };
        const auto sameKin = [&](const std::vector<std::size_t>& xs, const std::vector<std::size_t>& ys) {
            return std::ranges::equal(xs, ys, [&](std::size_t x, std::size_t y) {
                return movesWith(&cut, anchorOf(index), anchorOf(x)) && successorOf(x, cut) == y;
            });
        };
        const bool sameRefusal =
            a.refusal && b.refusal
                ? a.refusal->reason == b.refusal->reason && sameNode(a.refusal->obstacle, b.refusal->obstacle)
                : !a.refusal && !b.refusal;
        const bool sameSpelling =
            a.spelling && b.spelling
                ? a.spelling->code == b.spelling->code &&
                      std::ranges::equal(a.spelling->names, b.spelling->names,
                                         [&](const auto& x, const auto& y) {
                                             return x.first == y.first && sameNode(x.second, y.second);
                                         })
                : a.spelling == b.spelling;
        return static_cast<const Claim&>(a) == static_cast<const Claim&>(b) && sameRefusal && sameSpelling &&
               std::ranges::equal(a.ops, b.ops, sameNode) && sameKin(a.needs, b.needs) &&
               sameKin(a.neededBy, b.neededBy) && sameKin(a.alternatives, b.alternatives) &&
               isInDefaultPlan(index) == isInDefaultPlan(next);
    }

    [[nodiscard]] std::vector<Instance> listInstances() const {
        std::vector<Instance> instances;
        for (std::uint32_t begin = 0, end = 1; begin < found_.size(); begin = end++) {
            const Cut* cut = cutAround(anchorOf(begin));
            const std::size_t copy = cut != nullptr ? cut->copyOf(anchorOf(begin)) : 0;
            if (cut == nullptr || copy != modelCopy) {
                instances.push_back(
                    {cut, begin, copy > modelCopy ? static_cast<std::uint32_t>(cut->omitted) : 0});
                continue;
            }
            while (end < found_.size() && addresses_[end].first == addresses_[begin].first &&
                   cut->copyOf(anchorOf(end)) == modelCopy) {
                ++end;
            }
            for (std::uint32_t later = 0; later <= cut->omitted; ++later) {
                for (std::uint32_t source = begin; source < end; ++source) {
                    instances.push_back({cut, source, later});
                }
            }
        }
        return instances;
    }

    /// The recording's node that is to an instance what `id` is to its source.
    [[nodiscard]] RecordedId placed(const Instance& instance, NodeId id) const {
        return movesWith(instance.cut, anchorOf(instance.source), id)
                   ? RecordedId(NodeId(id.index() + instance.cut->offset +
                                       (instance.copiesLater * instance.cut->period)))
                   : abridged_.abridgement.inRecording(id);
    }

    [[nodiscard]] Candidate candidateFor(const Instance& instance, const std::vector<Address>& places) const {
        Candidate candidate = found_[instance.source];
        std::ranges::for_each(candidate.ops, [&](RecordedId& op) { op = placed(instance, op); });
        if (candidate.refusal) {
            candidate.refusal->obstacle = placed(instance, candidate.refusal->obstacle);
        }
        if (candidate.spelling) {
            SourceEdit edit = *candidate.spelling;
            std::ranges::for_each(edit.names,
                                  [&](auto& name) { name.second = placed(instance, name.second); });
            candidate.spelling = std::make_shared<const SourceEdit>(std::move(edit));
        }
        for (auto* kin : {&candidate.needs, &candidate.neededBy, &candidate.alternatives}) {
            for (std::size_t& other : *kin) {
                other = placeIn(places, other, placed(instance, anchorOf(other)));
            }
        }
        return candidate;
    }

    const Graph& recording_;
    Abridged& abridged_;
    const std::vector<Candidate>& found_;
    std::vector<Address> addresses_; ///< Of those.
};

} // namespace

std::optional<Plan> Abridged::planFor(const std::vector<std::size_t>& candidates) const {
    std::vector<std::size_t> instances(fusions.candidates.size());
    std::vector<std::size_t> chosen(fusions.candidates.size());
    std::ranges::for_each(sources, [&](std::size_t source) { ++instances[source]; });
    for (const std::size_t candidate : candidates) {
        if (candidate >= sources.size()) { // A group.
            return std::nullopt;
        }
        ++chosen[sources[candidate]];
    }
    Plan own;
    for (std::size_t index = 0; index < chosen.size(); ++index) {
        if (chosen[index] == instances[index]) {
            own.insert(fusions.candidates[index].key);
        } else if (chosen[index] > 0) {
            return std::nullopt;
        }
    }
    const auto isEven = [&](const auto& pair) {
        return (chosen[pair.first] > 0) == (chosen[pair.second] > 0);
    };
    return std::ranges::all_of(successions, isEven) ? std::optional(std::move(own)) : std::nullopt;
}

std::optional<Fusions> expand(const Graph& recording, Abridgement abridgement, Fusions found) {
    const auto abridged = std::make_shared<Abridged>(Abridged{std::move(abridgement), std::move(found)});
    Expander expander(recording, *abridged);
    if (!expander.isSteady()) {
        return std::nullopt;
    }
    Fusions fusions = expander.expand();
    fusions.abridged = abridged;
    return fusions;
}

} // namespace fusescope
