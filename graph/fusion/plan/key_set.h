// A plan as a set of keys, which stays cheap with a million candidates.
#pragma once

#include "graph/fusion/plan/keys.h"

#include <memory>
#include <set>
#include <unordered_map>

namespace fusescope {

/// The keys of one list of candidates. It must not change once a plan shares it.
struct KeyList {
    std::vector<CandidateKey> byPosition;
    std::unordered_map<CandidateKey, std::size_t> positions;
};

/// The chosen candidates. It means the same in any list of candidates for the same model.
///
/// For the list in which it last chose by position, it keeps one bit for each candidate. So copying it,
/// comparing it and choosing in that list look up no key.
class Plan {
public:
    Plan() = default;
    Plan(std::initializer_list<CandidateKey> keys) : Plan(std::set(keys)) {}
    explicit Plan(std::set<CandidateKey> keys) : size_(keys.size()), unlisted_(std::move(keys)) {}

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] bool empty() const { return size_ == 0; }
    [[nodiscard]] std::set<CandidateKey> keys() const;
    [[nodiscard]] bool contains(CandidateKey key) const;
    [[nodiscard]] bool contains(const KeyList& list, std::size_t position) const {
        return &list == list_.get() ? flags_[position] : contains(list.byPosition[position]);
    }
    /// By position, whether it has that key. Throws Error if it has one that is not in the list.
    [[nodiscard]] std::vector<bool> flagsIn(const KeyList& list) const;
    bool operator==(const Plan& other) const;

    /// These return whether that changed the plan.
    bool insert(CandidateKey key) { return set(key, true); }
    bool erase(CandidateKey key) { return set(key, false); }
    bool set(const std::shared_ptr<const KeyList>& list, std::size_t position, bool chosen);

private:
    [[nodiscard]] std::vector<CandidateKey> unsorted() const;
    bool set(CandidateKey key, bool chosen);

    std::size_t size_ = 0;
    std::shared_ptr<const KeyList> list_;
    std::vector<bool> flags_; ///< By position in that list.
    std::set<CandidateKey> unlisted_;
};

} // namespace fusescope
