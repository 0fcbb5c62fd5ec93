#include "graph/analysis/alignment.h"

#include <algorithm>

namespace fusescope {
namespace {

using Pair = std::pair<std::size_t, std::size_t>;

std::vector<Pair> solve(Pair begin, Pair end, const Fit& fit) {
    const std::size_t rows = end.first - begin.first;
    const std::size_t columns = end.second - begin.second;
    std::vector<int> table((rows + 1) * (columns + 1));
    const auto best = [&](std::size_t row, std::size_t column) -> int& {
        return table[(row * (columns + 1)) + column];
    };
    const auto paired = [&](std::size_t row, std::size_t column) {
        const int own = fit(begin.first + row, begin.second + column);
        return own > 0 ? own + best(row + 1, column + 1) : -1;
    };
    for (std::size_t row = rows; row-- > 0;) {
        for (std::size_t column = columns; column-- > 0;) {
            best(row, column) = std::max({paired(row, column), best(row + 1, column), best(row, column + 1)});
        }
    }
    std::vector<Pair> pairs;
    for (std::size_t row = 0, column = 0; row < rows && column < columns;) {
        if (best(row, column) == paired(row, column)) {
            pairs.emplace_back(begin.first + row++, begin.second + column++);
        } else {
            ++(best(row, column) == best(row + 1, column) ? row : column);
        }
    }
    return pairs;
}

} // namespace

std::vector<Pair> align(std::size_t firstCount, std::size_t secondCount, const Fit& fit, int perfect) {
    constexpr std::size_t smallestWindow = 64;
    constexpr std::size_t largestWindow = 1024;
    Pair at(0, 0);
    Pair end(firstCount, secondCount);
    std::vector<Pair> pairs;
    const auto remains = [&] { return at.first < end.first && at.second < end.second; };
    const auto takePerfect = [&] {
        while (remains() && fit(at.first, at.second) >= perfect) {
            pairs.emplace_back(at.first++, at.second++);
        }
    };
    takePerfect();
    while (remains() && fit(end.first - 1, end.second - 1) >= perfect) {
        end = {end.first - 1, end.second - 1};
    }
    std::size_t effort = 64 * largestWindow * largestWindow; // For windows above the smallest.
    for (std::size_t window = smallestWindow; remains(); takePerfect()) {
        const bool isLast = std::max(end.first - at.first, end.second - at.second) <= largestWindow;
        const Pair stop =
            isLast ? end
                   : Pair(std::min(end.first, at.first + window), std::min(end.second, at.second + window));
        std::vector<Pair> found = solve(at, stop, fit);
        if (stop != end && found.size() < window / 2 && window < largestWindow &&
            effort >= 16 * window * window) {
            window *= 4;
            effort -= window * window;
            continue;
        }
        found.resize(stop == end ? found.size()
                                 : (found.size() + 1) / 2); // The later ones lacked what follows.
        pairs.insert(pairs.end(), found.begin(), found.end());
        at = stop == end || found.empty() ? stop : Pair(found.back().first + 1, found.back().second + 1);
        window = smallestWindow;
    }
    while (end.first < firstCount) {
        pairs.emplace_back(end.first++, end.second++);
    }
    return pairs;
}

} // namespace fusescope
