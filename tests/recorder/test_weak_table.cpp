#include "recorder/capture/weak_table.h"
#include "tests/recorder/catch.h"

#include <c10/util/intrusive_ptr.h>

#include <deque>
#include <memory>

namespace {

struct Key : c10::intrusive_ptr_target {};

struct Known {
    c10::weak_intrusive_ptr<Key> key;

    friend const c10::weak_intrusive_ptr<Key>& weakOf(const std::unique_ptr<Known>& known) {
        return known->key;
    }
};

} // namespace

TEST_CASE("a weak table keeps few of the dead, however many keys last") {
    constexpr std::size_t life = 20;
    fusescope::WeakTable<Key, std::unique_ptr<Known>> table;
    std::deque<c10::intrusive_ptr<Key>> weights;
    std::deque<c10::intrusive_ptr<Key>> activations;
    std::size_t mostDead = 0;
    for (int op = 0; op < 3000; ++op) {
        for (auto* keys : {&weights, &activations}) {
            const c10::weak_intrusive_ptr<Key> key(keys->emplace_back(c10::make_intrusive<Key>()));
            table.add(std::make_unique<Known>(key), keys == &weights);
        }
        if (activations.size() > life) {
            activations.pop_front();
        }
        std::size_t dead = 0;
        table.forEach([&](const Known& known) { dead += known.key.expired() ? 1U : 0U; });
        mostDead = std::max(mostDead, dead);
    }
    CHECK(mostDead <= life);
    for (const auto* keys : {&weights, &activations}) {
        CHECK(std::ranges::all_of(*keys, [&](const auto& key) { return table.contains(key.get()); }));
    }
}
