#include "graph/core/path_range.h"

#include "graph/core/text.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <fmt/format.h>
#include <set>
#include <unordered_set>

namespace fusescope {
namespace {

struct Number {
    std::int64_t value = 0;
    std::string_view digits;

    auto operator<=>(const Number&) const = default;
};

/// A path's numbers, and the words before, between and after them.
struct Pieces {
    explicit Pieces(std::string_view path) {
        constexpr std::string_view digits = "0123456789";
        std::size_t word = 0;
        for (std::size_t at = path.find_first_of(digits); at < path.size();
             at = path.find_first_of(digits, at)) {
            Number number;
            const auto [end, problem] = std::from_chars(&path[at], std::to_address(path.end()), number.value);
            number.digits = {&path[at], end};
            if (problem == std::errc()) {
                words.push_back(path.substr(word, at - word));
                numbers.push_back(number);
                word = at + number.digits.size();
            }
            at += number.digits.size();
        }
        words.push_back(path.substr(word));
    }

    std::vector<std::string_view> words;
    std::vector<Number> numbers;
};

/// The distance between neighbours if it is the same throughout, and otherwise 0.
std::int64_t strideOf(std::span<const Number> numbers) {
    const std::int64_t stride = numbers[1].value - numbers[0].value;
    const auto breaks = [&](const Number& a, const Number& b) { return b.value - a.value != stride; };
    return std::ranges::adjacent_find(numbers, breaks) == numbers.end() ? stride : 0;
}

/// For sorted numbers with gaps: "0, 1, 3", "0–3, 5–9", "0, 2, …, 10" or "9 of 0–20".
std::string listOf(std::span<const Number> numbers) {
    constexpr std::size_t mostItems = 4;
    std::vector<std::string> items;
    for (std::size_t begin = 0; begin < numbers.size() && items.size() <= mostItems;) {
        std::size_t last = begin;
        while (last + 1 < numbers.size() && std::abs(numbers[last + 1].value - numbers[last].value) == 1) {
            ++last;
        }
        last = last - begin > 1 ? last : begin;
        items.push_back(last > begin ? fmt::format("{}–{}", numbers[begin].digits, numbers[last].digits)
                                     : std::string(numbers[begin].digits));
        begin = last + 1;
    }
    if (items.size() <= mostItems) {
        return join(items, ", ");
    }
    return strideOf(numbers) != 0
               ? fmt::format("{}, {}, …, {}", items[0], items[1], numbers.back().digits)
               : fmt::format("{} of {}–{}", numbers.size(), numbers.front().digits, numbers.back().digits);
}

} // namespace

std::vector<NodeId> oneCallOfEach(const Graph& graph, std::span<const NodeId> layers) {
    std::unordered_set<ModuleId> seen;
    std::vector<NodeId> calls;
    std::ranges::copy_if(layers, std::back_inserter(calls), [&](NodeId layer) {
        return seen.insert(layer ? graph.layer(layer).module : ModuleId()).second;
    });
    return calls;
}

std::optional<std::string> numberedRange(std::span<const std::string> paths) {
    const Pieces first(paths.front());
    std::vector<std::vector<Number>> places(first.numbers.size());
    for (const std::string& path : paths) {
        const Pieces pieces(path);
        if (pieces.words != first.words) {
            return std::nullopt;
        }
        for (std::size_t place = 0; place < places.size(); ++place) {
            places[place].push_back(pieces.numbers[place]);
        }
    }
    for (std::vector<Number>& numbers : places) {
        const bool countsDown = std::ranges::is_sorted(numbers, std::greater());
        std::ranges::sort(numbers);
        numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
        std::reverse(numbers.begin(), countsDown ? numbers.end() : numbers.begin());
    }
    const auto varying = std::ranges::count_if(places, [](const auto& each) { return each.size() > 1; });
    // Two ranges stand for every pair of their numbers.
    double named = 1;
    std::ranges::for_each(places, [&](const auto& each) { named *= static_cast<double>(each.size()); });
    const bool isWhole = named <= static_cast<double>(std::set(paths.begin(), paths.end()).size());
    std::string text(first.words.front());
    for (std::size_t place = 0; place < places.size(); ++place) {
        const std::vector<Number>& numbers = places[place];
        if (numbers.size() == 1) {
            text += numbers.front().digits;
        } else if (!isWhole) {
            text += '*';
        } else if (std::abs(strideOf(numbers)) == 1) {
            const std::string range = fmt::format("{}–{}", numbers.front().digits, numbers.back().digits);
            text += varying > 1 ? "(" + range + ")" : range;
        } else {
            text += "(" + listOf(numbers) + ")";
        }
        text += first.words[place + 1];
    }
    return text;
}

std::string pathRange(std::span<const std::string> paths) {
    if (std::optional<std::string> range = numberedRange(paths)) {
        return std::move(*range);
    }
    std::unordered_set<std::string_view> seen;
    std::vector<std::string> listed;
    std::ranges::copy_if(paths, std::back_inserter(listed),
                         [&](const std::string& path) { return seen.insert(path).second; });
    constexpr std::size_t mostListed = 3;
    return listed.size() <= mostListed
               ? join(listed, ", ")
               : fmt::format("{}, {} and {} more", listed[0], listed[1], listed.size() - 2);
}

std::string pathRange(const Graph& graph, std::span<const NodeId> layers,
                      const std::function<std::string(NodeId)>& pathOf) {
    std::vector<std::string> paths;
    std::ranges::transform(oneCallOfEach(graph, layers), std::back_inserter(paths), pathOf);
    return pathRange(paths);
}

} // namespace fusescope
