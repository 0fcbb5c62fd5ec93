#include "graph/fusion/plan/transfer.h"

#include "graph/core/text.h"

#include <algorithm>
#include <fmt/format.h>
#include <utility>

namespace fusescope {

Transfer::Transfer(const Graph& own, const Fusions& ownFusions, const Graph& other,
                   const Fusions& otherFusions)
    : own_(ownFusions), other_(otherFusions) {
    const OpNames ownNames(own);
    const OpNames otherNames(other);
    std::map<OpName, RecordedId> byName;
    for (const NodeId op : own.ops()) {
        byName.emplace(ownNames.of(RecordedId(op)), op);
    }
    for (const NodeId op : other.ops()) {
        if (const auto found = byName.find(otherNames.of(RecordedId(op))); found != byName.end()) {
            ownOps_.emplace(op, found->second);
        }
    }
    std::map<std::pair<std::string, OpName>, CandidateKey> unpaired;
    for (const Candidate& candidate : other_.candidates) {
        if (!candidate.refusal && own_.keys->positions.contains(candidate.key)) {
            counterparts_.emplace(candidate.key, candidate.key);
        } else if (!candidate.refusal) {
            unpaired.try_emplace({candidate.rule, otherNames.of(candidate.ops.back())}, candidate.key);
        }
    }
    for (const Candidate& candidate : own_.candidates) {
        const auto found = unpaired.find({candidate.rule, ownNames.of(candidate.ops.back())});
        if (!candidate.refusal && found != unpaired.end() &&
            counterparts_.try_emplace(candidate.key, found->second).second) {
            unpaired.erase(found);
        }
    }
}

Plan Transfer::there(const Plan& plan) const {
    Plan carried;
    for (const std::size_t index : own_.chosenIn(runnablePart(own_, plan))) {
        const auto found = counterparts_.find(own_.candidates[index].key);
        if (found != counterparts_.end()) {
            choose(carried, other_, other_.keys->positions.at(found->second), true);
        }
    }
    // Choosing one brings those that it needs there, which the plan may not have.
    Plan wanted;
    for (const auto& [key, counterpart] : counterparts_) {
        if (plan.contains(key)) {
            wanted.insert(counterpart);
        }
    }
    for (const std::size_t index : other_.chosenIn(carried)) {
        if (!other_.isChosen(wanted, index)) {
            choose(carried, other_, index, false);
        }
    }
    return carried;
}

Proof Transfer::back(Proof proof, const Plan& asked) const {
    const Plan ran = std::exchange(proof.plan, asked);
    const std::map<CandidateKey, Check> checks = std::exchange(proof.candidates, {});
    for (const auto& [key, counterpart] : counterparts_) {
        if (const auto check = checks.find(counterpart); check != checks.end()) {
            proof.candidates.emplace(key, check->second);
        }
    }
    for (const auto& [op, note] : std::exchange(proof.lowered, {})) {
        if (const auto own = ownOps_.find(op); own != ownOps_.end()) {
            proof.lowered[own->second] = note;
        }
    }
    std::size_t lacking = 0;
    for (const std::size_t index : own_.chosenIn(runnablePart(own_, asked))) {
        const CandidateKey key = own_.candidates[index].key;
        if (!counterparts_.contains(key) || !ran.contains(counterparts_.at(key))) {
            choose(proof.plan, own_, index, false);
            lacking += proof.candidates.contains(key) ? 0U : 1U;
        }
    }
    if (lacking > 0) {
        proof.lowering.insert(proof.lowering.begin(),
                              {"export", fmt::format("Leaves out {} that the exported graph does not allow.",
                                                     plural(lacking, "fusion"))});
    }
    return proof;
}

} // namespace fusescope
