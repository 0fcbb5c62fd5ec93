#include "graph/analysis/axis_terms.h"

#include "graph/core/text.h"

#include <algorithm>
#include <utility>

namespace fusescope {
namespace {

constexpr std::size_t mostFactors = 12;

/// Sizes in a file may be anything, so this must not overflow. Returns 0 for one that would.
std::int64_t times(std::int64_t a, std::int64_t b) {
    std::int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? 0 : product;
}

} // namespace

Axis AxisTerms::fresh(std::int64_t size) {
    terms_.push_back({size});
    return Axis(terms_.size() - 1);
}

Axis AxisTerms::named(const std::string& name, std::int64_t size) {
    const auto known = std::ranges::find(names_, name);
    const Axis axis = fresh(size);
    terms_.back().name = static_cast<std::int32_t>(known - names_.begin());
    if (known == names_.end()) {
        names_.push_back(name);
    }
    return axis;
}

std::int32_t AxisTerms::keep(AxisList list) {
    lists_.push_back(std::move(list));
    return static_cast<std::int32_t>(lists_.size() - 1);
}

Axis AxisTerms::root(Axis axis) {
    for (Axis next; (next = terms_[axis.index()].same); axis = next) {
        if (const Axis further = terms_[next.index()].same) {
            terms_[axis.index()].same = further;
        }
    }
    return axis;
}

AxisList AxisTerms::factorsOf(Axis axis, int depth) {
    axis = root(axis);
    if (terms_[axis.index()].factors < 0 || depth > 3) {
        return {axis};
    }
    AxisList all;
    for (const Axis factor : lists_[static_cast<std::size_t>(terms_[axis.index()].factors)]) {
        std::ranges::copy(factorsOf(factor, depth + 1), std::back_inserter(all));
    }
    return all;
}

bool AxisTerms::isNamed(Axis axis) {
    return std::ranges::any_of(factorsOf(axis),
                               [&](Axis factor) { return terms_[factor.index()].name >= 0; });
}

Axis AxisTerms::product(const AxisList& axes) {
    if (axes.size() == 1) {
        return axes.front();
    }
    AxisList factors;
    std::int64_t total = 1;
    for (const Axis axis : axes) {
        total = times(total, size(axis));
        for (const Axis factor : size(axis) != 1 || isNamed(axis) ? factorsOf(axis) : AxisList()) {
            factors.push_back(factor);
            const Term& term = terms_[factor.index()];
            const AxisList& parts = term.whole ? lists_[static_cast<std::size_t>(term.parts)] : factors;
            if (term.whole && parts.size() <= factors.size() &&
                std::equal(parts.rbegin(), parts.rend(), factors.rbegin(),
                           [&](Axis a, Axis b) { return root(a) == root(b); })) {
                factors.resize(factors.size() - parts.size());
                factors.push_back(term.whole);
            }
        }
    }
    if (factors.size() == 1) {
        return factors.front();
    }
    const Axis merged = fresh(total);
    terms_.back().factors =
        factors.size() > 1 && factors.size() <= mostFactors ? keep(std::move(factors)) : -1;
    return merged;
}

AxisList AxisTerms::split(Axis axis, const Shape& sizes) {
    if (sizes.size() == 1) {
        return {axis};
    }
    AxisList parts;
    std::ranges::transform(sizes, std::back_inserter(parts), [&](std::int64_t part) { return fresh(part); });
    const std::int32_t all = keep(parts);
    for (const Axis part : parts) {
        terms_[part.index()].whole = axis;
        terms_[part.index()].parts = all;
    }
    return parts;
}

/// Deals out factors, none of size 1, to axes of these sizes. An axis that gets a piece of a named factor
/// has no name: nothing says which piece grows with it.
AxisList AxisTerms::divide(const AxisList& factors, std::span<const std::int64_t> sizes) {
    std::vector<AxisList> dealt(sizes.size());
    std::vector<bool> hasPiece(sizes.size());
    std::size_t at = 0;
    std::int64_t room = sizes.front();
    for (const Axis factor : factors) {
        Shape pieces;
        std::vector<std::size_t> homes;
        for (std::int64_t left = size(factor); left > 1;) {
            while (room == 1 && at + 1 < sizes.size()) {
                room = sizes[++at];
            }
            const std::int64_t piece = std::min(left, room);
            if (piece <= 1 || std::max(left, room) % piece != 0) {
                return split(product(factors), {sizes.begin(), sizes.end()});
            }
            left /= piece;
            room /= piece;
            pieces.push_back(piece);
            homes.push_back(at);
        }
        const AxisList parts = split(factor, pieces);
        for (std::size_t i = 0; i < homes.size(); ++i) {
            dealt[homes[i]].push_back(parts[i]);
            hasPiece[homes[i]] = hasPiece[homes[i]] || (parts.size() > 1 && isNamed(factor));
        }
    }
    AxisList axes;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
        axes.push_back(hasPiece[i] && dealt[i].size() > 1 ? fresh(sizes[i]) : product(dealt[i]));
    }
    return axes;
}

AxisList AxisTerms::regroup(const AxisList& axes, std::span<const std::int64_t> sizes) {
    AxisList factors;
    std::vector<std::pair<Axis, std::int64_t>> ones; // Named factors of size 1, and the entries before each.
    std::int64_t before = 1;
    for (const Axis axis : axes) {
        for (const Axis factor : factorsOf(axis)) {
            if (size(factor) != 1) {
                factors.push_back(factor);
            } else if (isNamed(factor)) {
                ones.emplace_back(factor, before);
            }
            before = times(before, size(factor));
        }
    }
    if (sizes.empty() || before <= 0) {
        return {};
    }
    AxisList result = divide(factors, sizes);
    // Sizes cannot place a factor of 1. It takes a free axis of size 1 at its place. Failing that it joins
    // the axis that begins there, as in batch·heads, unless that is the last, which holds the features.
    std::size_t at = 0;
    std::int64_t passed = 1;
    std::vector<std::size_t> joined(sizes.size());
    for (const auto& [one, entries] : ones) {
        for (; at < sizes.size() &&
               (sizes[at] == 1 ? passed < entries || joined[at] > 0 : times(passed, sizes[at]) <= entries);
             ++at) {
            passed = times(passed, sizes[at]);
        }
        const bool backward =
            at == sizes.size() || (at + 1 == sizes.size() && at > 0 && sizes[at] != 1 && passed == entries);
        const std::size_t home = backward ? at - 1 : at;
        AxisList all = sizes[home] == 1 && joined[home] == 0 ? AxisList() : factorsOf(result[home]);
        all.insert(backward || passed < entries
                       ? all.end()
                       : all.begin() + static_cast<std::ptrdiff_t>(std::min(joined[home], all.size())),
                   one);
        result[home] = product(all);
        ++joined[home];
    }
    return result;
}

void AxisTerms::join(Axis a, Axis b) {
    a = root(a);
    b = root(b);
    const auto isBare = [&](Axis axis) {
        return terms_[axis.index()].name < 0 && terms_[axis.index()].factors < 0;
    };
    if (a == b || size(a) != size(b)) {
        return;
    }
    if (isBare(b) && (!isBare(a) || !terms_[b.index()].whole)) {
        std::swap(a, b);
    }
    const AxisList left = factorsOf(a);
    const AxisList right = factorsOf(b);
    if (isBare(a)) {
        terms_[a.index()].same = std::ranges::count(right, a) == 0 ? b : Axis();
    } else if (left.size() > 1 && std::ranges::equal(left, right, [&](Axis x, Axis y) {
                   return size(x) == size(y) && (isBare(x) || isBare(y) || !clash(x, y));
               })) {
        for (std::size_t i = 0; i < left.size(); ++i) {
            if (isBare(root(left[i])) || isBare(root(right[i]))) {
                join(left[i], right[i]);
            }
        }
    }
}

bool AxisTerms::clash(Axis a, Axis b) {
    // Where a factor of 1 was merged is a guess, so those count only in an axis of size 1.
    const auto namesOf = [&](Axis axis) {
        std::vector<std::int32_t> names;
        for (const Axis factor : factorsOf(axis)) {
            if (terms_[factor.index()].name >= 0 && (size(factor) != 1 || size(axis) == 1)) {
                names.push_back(terms_[factor.index()].name);
            }
        }
        return names;
    };
    if (root(a) == root(b)) {
        return false;
    }
    const std::vector<std::int32_t> left = namesOf(a);
    const std::vector<std::int32_t> right = namesOf(b);
    // An axis that has lost a name, as the one that `stack` makes has, still holds that factor as a number.
    const auto isPartOf = [](std::vector<std::int32_t> whole, const std::vector<std::int32_t>& part) {
        std::erase_if(whole, [&](std::int32_t name) { return std::ranges::count(part, name) == 0; });
        return whole == part;
    };
    return !left.empty() && !right.empty() && !isPartOf(right, left) && !isPartOf(left, right);
}

std::string AxisTerms::label(Axis axis) {
    std::vector<std::string> parts;
    std::int64_t number = 1;
    const auto flush = [&] {
        if (number != 1) {
            parts.push_back(std::to_string(std::exchange(number, 1)));
        }
    };
    for (const Axis factor : isNamed(axis) ? factorsOf(axis) : AxisList()) {
        if (const std::int32_t name = terms_[factor.index()].name; name >= 0) {
            flush();
            parts.push_back(names_[static_cast<std::size_t>(name)]);
        } else {
            number = times(number, size(factor));
        }
    }
    flush();
    return fusescope::join(parts, "·");
}

} // namespace fusescope
