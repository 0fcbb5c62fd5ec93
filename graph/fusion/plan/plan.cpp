#include "graph/fusion/plan/plan.h"

#include <algorithm>

namespace fusescope {
namespace {

/// The candidates that one choice put into a plan or took out of it.
struct Changes {
    std::vector<std::size_t> added;
    std::vector<std::size_t> removed;
};

void remove(Plan& plan, const Fusions& fusions, std::size_t candidate, Changes& changes) {
    if (plan.set(fusions.keys, candidate, false)) {
        changes.removed.push_back(candidate);
        for (const std::size_t user : fusions.candidates[candidate].neededBy) {
            remove(plan, fusions, user, changes);
        }
    }
}

void add(Plan& plan, const Fusions& fusions, std::size_t index, Changes& changes) {
    const Candidate& candidate = fusions.candidates.at(index);
    if (candidate.refusal || fusions.isChosen(plan, index)) {
        return;
    }
    for (const std::size_t need : candidate.needs) {
        add(plan, fusions, need, changes);
    }
    for (const std::size_t rival : candidate.alternatives) {
        remove(plan, fusions, rival, changes);
    }
    plan.set(fusions.keys, index, true);
    changes.added.push_back(index);
}

/// What can run counts before any estimate, and traffic before ops.
std::array<double, 3> gainOf(const Fusions& fusions, const std::vector<std::size_t>& candidates) {
    std::array<double, 3> gain{};
    for (const std::size_t index : candidates) {
        const Candidate& candidate = fusions.candidates[index];
        gain[candidate.runnable ? 0 : 1] += candidate.bytesSaved;
        gain[2] += static_cast<double>(candidate.opsRemoved);
    }
    return gain;
}

/// Plans and copies of the candidates may share the list, and theirs must stay as it is.
KeyList& unshared(std::shared_ptr<KeyList>& keys) {
    if (keys.use_count() > 1) {
        keys = std::make_shared<KeyList>(*keys);
    }
    return *keys;
}

} // namespace

void Fusions::add(Candidate candidate, const OpNames& names) {
    KeyList& own = unshared(keys);
    std::size_t twin = 0;
    do {
        candidate.key = names.keyOf(candidate.rule, candidate.ops, twin++);
    } while (!own.positions.try_emplace(candidate.key, candidates.size()).second);
    own.byPosition.push_back(candidate.key);
    candidates.push_back(std::move(candidate));
}

void Fusions::removeLast() {
    KeyList& own = unshared(keys);
    own.positions.erase(own.byPosition.back());
    own.byPosition.pop_back();
    candidates.pop_back();
}

std::vector<std::size_t> Fusions::chosenIn(const Plan& plan) const {
    std::vector<std::size_t> chosen;
    const std::vector<bool> flags = flagsOf(plan);
    for (std::size_t index = 0; index < flags.size(); ++index) {
        if (flags[index]) {
            chosen.push_back(index);
        }
    }
    return chosen;
}

Plan Fusions::planOf(const std::vector<std::size_t>& chosen) const {
    Plan plan;
    std::ranges::for_each(chosen, [&](std::size_t index) { plan.set(keys, index, true); });
    return plan;
}

std::size_t Fusions::opsAfter(const Plan& plan) const {
    std::size_t left = opsBefore;
    for (const std::size_t candidate : chosenIn(plan)) {
        left -= candidates[candidate].opsRemoved;
    }
    return left;
}

bool Fusions::canRun(std::size_t candidate) const {
    return candidates[candidate].runnable &&
           std::ranges::all_of(candidates[candidate].needs, [&](std::size_t need) { return canRun(need); });
}

std::vector<std::size_t> Fusions::runnableIn(const Plan& plan) const {
    std::vector<std::size_t> chosen = chosenIn(plan);
    std::erase_if(chosen, [&](std::size_t index) { return !canRun(index); });
    return chosen;
}

void choose(Plan& plan, const Fusions& fusions, std::size_t candidate, bool chosen) {
    Changes changes;
    (chosen ? add : remove)(plan, fusions, candidate, changes);
}

void assumeKernels(Fusions& fusions) {
    for (Candidate& candidate : fusions.candidates) {
        candidate.runnable = candidate.runnable || candidate.generable;
    }
}

void dropKernelCaveats(Fusions& fusions) {
    for (Candidate& candidate : fusions.candidates) {
        candidate.caveat = candidate.usesKernel ? "" : candidate.caveat;
    }
}

Plan runnablePart(const Fusions& fusions, const Plan& plan) {
    return fusions.planOf(fusions.runnableIn(plan));
}

void improve(Plan& plan, const Fusions& fusions) {
    for (std::size_t candidate = 0; candidate < fusions.candidates.size(); ++candidate) {
        Changes changes;
        add(plan, fusions, candidate, changes);
        if (!changes.removed.empty() &&
            (fusions.candidates[candidate].yields ||
             gainOf(fusions, changes.added) <= gainOf(fusions, changes.removed))) {
            for (const std::size_t added : changes.added) {
                plan.set(fusions.keys, added, false);
            }
            for (const std::size_t removed : changes.removed) {
                plan.set(fusions.keys, removed, true);
            }
        }
    }
}

std::vector<RuleTotals> totalsByRule(const Fusions& fusions, const Plan& plan) {
    std::vector<RuleTotals> rules;
    const std::vector<bool> isChosen = fusions.flagsOf(plan);
    for (std::size_t index = 0; index < fusions.candidates.size(); ++index) {
        const Candidate& candidate = fusions.candidates[index];
        if (rules.empty() || rules.back().rule != candidate.rule) {
            rules.push_back({candidate.rule, index});
        }
        RuleTotals& totals = rules.back();
        ++(candidate.refusal ? totals.blocked : totals.legal);
        if (isChosen[index]) {
            ++totals.chosen;
            totals.estimates += candidate.runnable ? 0 : 1;
            totals.opsRemoved += candidate.opsRemoved;
            totals.bytesSaved += candidate.bytesSaved;
        } else if (!candidate.refusal && std::ranges::none_of(candidate.alternatives, [&](std::size_t other) {
                       return isChosen[other] && fusions.candidates[other].rule == candidate.rule;
                   })) {
            ++totals.open;
        }
    }
    return rules;
}

} // namespace fusescope
