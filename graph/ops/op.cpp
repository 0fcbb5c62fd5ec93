#include "graph/ops/op.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <unordered_map>
#include <vector>

namespace fusescope {
namespace {

constexpr std::string_view aten = "aten::";
constexpr std::string_view defaultOverload = "default";

const OpRow& rowOf(OpKind kind) {
    return opTable()[static_cast<std::size_t>(kind)];
}

std::vector<std::string_view> spellingsOf(const OpRow& row) {
    std::vector<std::string_view> spellings;
    for (const auto spelling : std::views::split(row.spellings, ' ')) {
        spellings.emplace_back(spelling.begin(), spelling.end());
    }
    return spellings;
}

const std::unordered_map<std::string_view, OpKind>& kindsBySpelling() {
    static const auto kinds = [] {
        std::unordered_map<std::string_view, OpKind> all;
        for (const OpRow& row : opTable()) {
            for (const std::string_view spelling : spellingsOf(row)) {
                all.emplace(spelling, row.kind);
            }
        }
        return all;
    }();
    return kinds;
}

/// The row of "gelu" for "gelu_backward" and "_foreach_gelu", or null.
const OpRow* relativeOf(std::string_view name) {
    constexpr std::string_view forLists = "_foreach_";
    const auto found = kindsBySpelling().find(
        name.starts_with(forLists) ? name.substr(forLists.size()) : name.substr(0, name.rfind("_backward")));
    return found != kindsBySpelling().end() ? &rowOf(found->second) : nullptr;
}

} // namespace

std::span<const OpRow> opTable() {
    using enum Trait;
    static constexpr auto rows = std::to_array<OpRow>({
#define OP(enumerator, text, group, ...)                                                                     \
    {.kind = OpKind::enumerator, .spellings = text, .category = Category::group, __VA_ARGS__},
#include "graph/ops/table.inc"
#undef OP
    });
    return rows;
}

OpMeaning meaningOf(OpKind kind) {
    if (kind == OpKind::Unlisted) {
        return {};
    }
    const OpRow& row = rowOf(kind);
    OpMeaning meaning{kind,         std::string(row.name.empty() ? spellingsOf(row).front() : row.name),
                      row.category, row.traits,
                      row.quirk,    row.flops,
                      row.axes,     row.roles};
    if (row.axes == AxisRule::ByTraits && meaning.has(Trait::Pointwise | Trait::CollapsesAxes)) {
        meaning.axes = meaning.has(Trait::Pointwise) ? AxisRule::Broadcast : AxisRule::Reduce;
    }
    return meaning;
}

OpMeaning meaningOf(std::string_view schemaName, std::string_view overload) {
    const std::string name(shortName(outOfPlaceName(schemaName)));
    auto found =
        kindsBySpelling().find(name + "." + std::string(overload.empty() ? defaultOverload : overload));
    if (found == kindsBySpelling().end()) {
        found = kindsBySpelling().find(name);
    }
    OpMeaning meaning{.name = name};
    if (found != kindsBySpelling().end()) {
        meaning = meaningOf(found->second);
    } else if (const OpRow* row = relativeOf(name); row != nullptr && row->flops == FlopFormula::None) {
        meaning.category = row->category;
        meaning.quirk = row->quirk == Quirk::Fills ? row->quirk : Quirk::None;
        meaning.flops = FlopFormula::None;
    } else if (isCommunication(name)) {
        const bool writes = name.starts_with("c10d::") && name != "c10d::send" && !name.ends_with("barrier");
        meaning.category = Category::Communication;
        meaning.quirk = writes ? Quirk::Collective : Quirk::None;
        meaning.flops = FlopFormula::None;
    }
    meaning.inPlace = outOfPlaceName(schemaName) != schemaName;
    return meaning;
}

Callee::Callee(OpKind kind, std::size_t spelling)
    : name(spellingsOf(rowOf(kind)).at(spelling)), overload(rowOf(kind).overload) {
    if (const std::size_t dot = name.find('.'); dot != std::string::npos) {
        overload = name.substr(dot + 1) == defaultOverload ? "" : name.substr(dot + 1);
        name.erase(dot);
    }
    if (name.find("::") == std::string::npos) {
        name.insert(0, aten);
    }
}

Callee Callee::withOverload(std::string_view other) const {
    Callee changed = *this;
    changed.overload = other;
    return changed;
}

Callee Callee::inPlace() const {
    Callee changed = *this;
    changed.name += '_';
    return changed;
}

std::string_view outOfPlaceName(std::string_view schemaName) {
    const bool isInPlace = schemaName.ends_with('_') && !schemaName.ends_with("__");
    return schemaName.substr(0, schemaName.size() - (isInPlace ? 1 : 0));
}

std::string_view shortName(std::string_view schemaName) {
    return schemaName.substr(schemaName.starts_with(aten) ? aten.size() : 0);
}

std::string_view categoryName(Category category) {
    static constexpr auto names = std::to_array<std::string_view>(
        {"convolution", "matrix product", "normalisation", "activation", "attention", "pooling", "shape",
         "quantize", "communication", "elementwise", "reduction", "lookup", "creation", "other"});
    return names.at(static_cast<std::size_t>(category));
}

bool isCommunication(std::string_view schemaName) {
    return schemaName.starts_with("c10d") || schemaName.starts_with("_c10d");
}

std::span<const std::string_view> hiddenWrites(Quirk quirk) {
    static constexpr auto statistics = std::to_array<std::string_view>({"running_mean", "running_var"});
    static constexpr auto observer =
        std::to_array<std::string_view>({"running_min", "running_max", "scale", "zero_point"});
    static constexpr auto buffer = std::to_array<std::string_view>({"all_gather_output"});
    switch (quirk) {
    case Quirk::RunningStats:
    case Quirk::UpdatesStats:
        return statistics;
    case Quirk::Observer:
        return observer;
    case Quirk::Staging:
        return buffer;
    default:
        return {};
    }
}

std::span<const std::string_view> stateSwitches(const OpMeaning& meaning) {
    static constexpr auto general =
        std::to_array<std::string_view>({"train", "training", "use_input_stats", "dropout", "dropout_p"});
    static constexpr auto dropout = std::to_array<std::string_view>({"train", "p"});
    if (meaning.has(Trait::Dropout)) {
        return dropout;
    }
    return general;
}

} // namespace fusescope
