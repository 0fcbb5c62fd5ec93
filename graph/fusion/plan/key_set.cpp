#include "graph/fusion/plan/key_set.h"

#include "graph/core/error.h"

#include <algorithm>
#include <fmt/format.h>
#include <optional>

namespace fusescope {
namespace {

std::optional<std::size_t> positionIn(const KeyList* list, CandidateKey key) {
    if (list == nullptr) {
        return std::nullopt;
    }
    const auto found = list->positions.find(key);
    return found != list->positions.end() ? std::optional(found->second) : std::nullopt;
}

} // namespace

std::vector<CandidateKey> Plan::unsorted() const {
    std::vector<CandidateKey> all(unlisted_.begin(), unlisted_.end());
    for (std::size_t position = 0; position < flags_.size(); ++position) {
        if (flags_[position]) {
            all.push_back(list_->byPosition[position]);
        }
    }
    return all;
}

std::set<CandidateKey> Plan::keys() const {
    const std::vector<CandidateKey> all = unsorted();
    return {all.begin(), all.end()};
}

bool Plan::contains(CandidateKey key) const {
    const std::optional<std::size_t> position = positionIn(list_.get(), key);
    return position ? flags_[*position] : unlisted_.contains(key);
}

std::vector<bool> Plan::flagsIn(const KeyList& list) const {
    if (&list == list_.get() && unlisted_.empty()) {
        return flags_;
    }
    std::vector<bool> flags(list.byPosition.size());
    for (const CandidateKey key : unsorted()) {
        const std::optional<std::size_t> position = positionIn(&list, key);
        if (!position) {
            throw Error(
                fmt::format("The plan chooses the fusion {}, which this pass does not have.", keyText(key)),
                "Record the model again, and choose among its fusions.");
        }
        flags[*position] = true;
    }
    return flags;
}

bool Plan::operator==(const Plan& other) const {
    return size_ == other.size_ &&
           (list_ == other.list_
                ? flags_ == other.flags_ && unlisted_ == other.unlisted_
                : std::ranges::all_of(unsorted(), [&](CandidateKey key) { return other.contains(key); }));
}

bool Plan::set(const std::shared_ptr<const KeyList>& list, std::size_t position, bool chosen) {
    if (list != list_) {
        const std::vector<CandidateKey> all = unsorted();
        *this = {};
        list_ = list;
        flags_.resize(list->byPosition.size());
        std::ranges::for_each(all, [&](CandidateKey key) { insert(key); });
    }
    if (flags_[position] == chosen) {
        return false;
    }
    flags_[position] = chosen;
    size_ = chosen ? size_ + 1 : size_ - 1;
    return true;
}

bool Plan::set(CandidateKey key, bool chosen) {
    if (const std::optional<std::size_t> position = positionIn(list_.get(), key)) {
        return set(list_, *position, chosen);
    }
    if (chosen ? !unlisted_.insert(key).second : unlisted_.erase(key) == 0) {
        return false;
    }
    size_ = chosen ? size_ + 1 : size_ - 1;
    return true;
}

} // namespace fusescope
