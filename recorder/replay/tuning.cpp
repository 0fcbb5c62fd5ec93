#include "recorder/replay/tuning.h"

#include <chrono>
#include <cmath>
#include <cstdlib>

namespace fusescope {
namespace {

/// Times each call where it stands in the pass, since a weight that is timed alone stays in the cache.
class Stopwatch {
public:
    Stopwatch(const Trial& trial, Program program)
        : program_(std::move(program), trial.afterSources, trial.kept, {.generate = trial.generate}),
          least_(program_.program().calls.size(), HUGE_VAL) {}

    /// Returns the seconds that it took.
    double run() {
        using Clock = std::chrono::steady_clock;
        Clock::time_point start;
        double whole = 0;
        auto least = least_.begin();
        program_.run(
            program_.start(), [&](const Call&, Registers&) { start = Clock::now(); },
            [&](const Call&, Registers&) {
                const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
                whole += seconds;
                *least = std::min(*least, seconds);
                ++least;
            });
        return whole;
    }

    /// The calls that no choice concerns are under the empty string.
    [[nodiscard]] std::map<std::string, double> secondsByWork() const {
        std::map<std::string, double> seconds;
        for (std::size_t place = 0; place < least_.size(); ++place) {
            seconds[program_.program().calls[place].work] += least_[place];
        }
        return seconds;
    }

private:
    Executable program_;
    std::vector<double> least_;
};

Program variant(const Trial& trial, bool channelsLast, Lowering::Offers offers) {
    Lowering lowering = trial.lowering;
    lowering.channelsLast = channelsLast;
    lowering.offers = offers;
    return lower(trial.after, lowering);
}

/// What one layout takes with the faster choice for each work. `slower` gets the offers that lose.
double bestOf(const std::map<std::string, double>& plain, const std::map<std::string, double>& offered,
              std::set<std::string>& slower) {
    constexpr double lead = 0.97; // A near tie stays as the model has it.
    double total = 0;
    for (const auto& [work, seconds] : plain) {
        const auto other = offered.find(work);
        const bool wins = !work.empty() && other != offered.end() && other->second < lead * seconds;
        total += wins ? other->second : seconds;
        if (!wins) {
            slower.insert(work);
        }
    }
    return total;
}

} // namespace

Lowering tuned(const Trial& trial, bool choosesLayout) {
    using enum Lowering::Offers;
    Lowering lowering = trial.lowering;
    Program asItIs = variant(trial, false, None);
    Program plain = variant(trial, choosesLayout || lowering.channelsLast, None);
    const bool hasLayouts = choosesLayout && plain.setup.size() != asItIs.setup.size();
    lowering.channelsLast = lowering.channelsLast || hasLayouts;
    const char* switched = std::getenv("FUSESCOPE_TUNE");
    // An accelerator's calls return before they have run.
    if ((switched != nullptr && std::string_view(switched) == "0") ||
        std::ranges::any_of(trial.afterSources, [](const auto& source) { return !source.second.is_cpu(); }) ||
        (!hasLayouts && std::ranges::all_of(plain.calls, &std::string::empty, &Call::work))) {
        return lowering;
    }
    try {
        std::vector<Stopwatch> watches;
        watches.reserve(3);
        watches.emplace_back(trial, std::move(plain));
        watches.emplace_back(trial, variant(trial, lowering.channelsLast, All));
        if (hasLayouts) {
            watches.emplace_back(trial, std::move(asItIs));
        }
        // The first round packs and compiles. Each call's quickest run counts.
        double spent = 0;
        for (int round = 0; round < 2 || (round < 3 && spent < 2) || (round < 9 && spent < 0.5); ++round) {
            for (Stopwatch& watch : watches) {
                const double seconds = watch.run();
                spent += round > 0 ? seconds : 0;
            }
        }
        const std::map<std::string, double> offered = watches[1].secondsByWork();
        const double converted = bestOf(watches[0].secondsByWork(), offered, lowering.slower);
        if (std::set<std::string> slower;
            hasLayouts && bestOf(watches[2].secondsByWork(), offered, slower) < converted) {
            lowering.channelsLast = false;
            lowering.slower = std::move(slower);
        }
    } catch (const std::exception&) { // If the plain program fails too, its check will say why.
        lowering.channelsLast = trial.lowering.channelsLast;
        lowering.offers = None;
    }
    return lowering;
}

} // namespace fusescope
