// The op table against torch's own schemas, tags and results.
#include "graph/core/text.h"
#include "graph/ops/op.h"
#include "tests/recorder/catch.h"

#include <ATen/Functions.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <set>

using namespace fusescope;

namespace {

struct Overload {
    c10::OperatorHandle op;
    OpMeaning meaning;
};

/// Those that have a row, without their `out=` forms.
std::vector<Overload> listedOverloads() {
    std::vector<Overload> listed;
    for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
        const auto op = c10::Dispatcher::singleton().findSchema(name);
        OpMeaning meaning = meaningOf(name.name, name.overload_name);
        if (op && meaning.kind != OpKind::Unlisted &&
            std::ranges::none_of(op->schema().arguments(), &c10::Argument::is_out)) {
            listed.push_back({*op, std::move(meaning)});
        }
    }
    return listed;
}

bool takesTensor(const c10::Argument& argument) {
    return argument.type()->isSubtypeOf(c10::OptionalType::ofTensor());
}

/// Runs the op on these entries of its tensors. Nothing if it refuses arguments of this kind.
std::optional<at::Tensor> runOn(const c10::OperatorHandle& op, c10::ScalarType dtype,
                                const at::Tensor& entries) {
    std::vector<c10::IValue> stack;
    for (const c10::Argument& argument : op.schema().arguments()) {
        const bool isMask = argument.name() == "mask" || argument.name() == "condition";
        const at::Tensor values = entries.add(std::ssize(stack)).remainder(5).add(1);
        if (takesTensor(argument)) {
            stack.emplace_back(isMask ? values.gt(2) : values.to(dtype));
        } else if (argument.type()->kind() == c10::TypeKind::BoolType) {
            stack.emplace_back(false);
        } else {
            stack.push_back(argument.default_value().value_or(1).isNone() && argument.name() == "min"
                                ? 2
                                : argument.default_value().value_or(1));
        }
        if (argument.type()->kind() == c10::TypeKind::FloatType && stack.back().isInt()) {
            stack.back() = 0.5;
        }
    }
    try {
        op.callBoxed(stack);
        return stack.front().toTensor().to(at::kDouble);
    } catch (const std::exception&) {
        return std::nullopt;
    }
}

/// Whether the op gives on a vector what it gives on each entry alone. Nothing if it cannot be run on them.
std::optional<bool> worksEntryByEntry(const c10::OperatorHandle& op) {
    const at::Tensor entries = at::arange(5);
    for (const c10::ScalarType dtype : {at::kDouble, at::kLong}) {
        if (const auto whole = runOn(op, dtype, entries); whole && whole->dim() == 1) {
            std::vector<at::Tensor> parts;
            for (const at::Tensor& entry : entries.split(1)) {
                parts.push_back(runOn(op, dtype, entry).value().flatten());
            }
            const at::Tensor joined = at::cat(parts);
            return joined.sizes() == whole->sizes() && joined.allclose(*whole, 1e-12, 0, true);
        }
    }
    return std::nullopt;
}

} // namespace

TEST_CASE("every spelling in the op table is an operator of torch, and is in one row") {
    std::set<std::string> known;
    for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
        const std::string plain(shortName(outOfPlaceName(name.name)));
        known.insert({plain, plain + "." + (name.overload_name.empty() ? "default" : name.overload_name)});
    }
    std::set<std::string> seen;
    for (const OpRow& row : opTable()) {
        for (const std::string& spelling : split(row.spellings, ' ')) {
            CAPTURE(spelling);
            CHECK(seen.insert(spelling).second);
            CHECK((known.contains(spelling) || spelling.starts_with("fusescope::") ||
                   spelling.starts_with("fsdp::") || spelling.starts_with("torchvision::") ||
                   spelling.starts_with("prim::")));
        }
        if (const Callee callee(row.kind); !row.overload.empty()) {
            CHECK(c10::Dispatcher::singleton().findSchema({callee.name, callee.overload}));
        }
    }
}

TEST_CASE("the op table agrees with torch's tags") {
    // torch tags these pointwise too, but copies only move data, and `equal` returns one truth value.
    // `max` and `min` of two tensors may only end a region: saved plans name the regions on each side of one.
    const std::set<OpKind> others{OpKind::Clone, OpKind::Copy, OpKind::Equal, OpKind::Max, OpKind::Min};
    // Whether these have a shape that depends on values is up to their arguments: see shapeDecider.
    const std::set<OpKind> byArguments{OpKind::Index, OpKind::MaskedSelect, OpKind::RepeatInterleave,
                                       OpKind::OneHot};
    for (const auto& [op, meaning] : listedOverloads()) {
        CAPTURE(op.schema().name(), op.schema().overload_name());
        if (op.hasTag(at::Tag::pointwise) && !others.contains(meaning.kind)) {
            CHECK(meaning.has(Trait::Pointwise));
        }
        if (op.hasTag(at::Tag::dynamic_output_shape) && !byArguments.contains(meaning.kind)) {
            CHECK(meaning.quirk == Quirk::DynamicShape);
        }
        if (op.hasTag(at::Tag::data_dependent_output)) {
            CHECK((meaning.quirk == Quirk::Branch || meaning.quirk == Quirk::Number));
        }
        if (op.hasTag(at::Tag::nondeterministic_seeded) && meaning.has(Trait::Pointwise)) {
            CHECK(std::ranges::any_of(op.schema().arguments(), [&](const c10::Argument& argument) {
                return std::ranges::count(stateSwitches(meaning), argument.name()) > 0;
            }));
        }
    }
}

TEST_CASE("an op that torch tags as pointwise has no FLOPs") {
    // The table's pointwise ops have one result, and it is never their operand itself.
    const std::set<std::string> others{"frexp", "positive", "conj_physical", "_conj_physical"};
    std::set<std::string> unknown;
    for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
        const auto op = c10::Dispatcher::singleton().findSchema(name);
        const OpMeaning meaning = meaningOf(name.name, name.overload_name);
        if (op && op->hasTag(at::Tag::pointwise) && meaning.flops != FlopFormula::None) {
            unknown.insert(meaning.name);
        }
    }
    CHECK(unknown == others);
}

TEST_CASE("each pointwise op works entry by entry when torch runs it") {
    std::set<OpKind> tried;
    for (const auto& [op, meaning] : listedOverloads()) {
        CAPTURE(op.schema().name(), op.schema().overload_name());
        if (const auto works = meaning.has(Trait::Pointwise) ? worksEntryByEntry(op) : std::nullopt) {
            CHECK(*works);
            tried.insert(meaning.kind);
        }
    }
    for (const OpRow& row : opTable()) {
        CAPTURE(row.spellings);
        CHECK(tried.contains(row.kind) == meaningOf(row.kind).has(Trait::Pointwise));
    }
    const auto schema = [](const char* name, const char* overload) {
        return c10::Dispatcher::singleton().findSchemaOrThrow(name, overload);
    };
    CHECK(worksEntryByEntry(schema("aten::isin", "Tensor_Tensor")) == false);
    CHECK(worksEntryByEntry(schema("aten::cumsum", "")) != true);
    CHECK_FALSE(meaningOf("aten::bernoulli", "p").has(Trait::Pointwise));
    CHECK_FALSE(meaningOf("aten::where", "").has(Trait::Pointwise));
}

TEST_CASE("operand roles and hidden writes name tensors in torch's schemas") {
    const std::set<std::string> weights{"weight", "W", "other", "mat2", "batch2", "vec", "tensor", "dense"};
    const std::set<std::string> biases{"bias", "B", "self"};
    for (const auto& [op, meaning] : listedOverloads()) {
        const std::vector<c10::Argument>& arguments = op.schema().arguments();
        CAPTURE(op.schema().name(), op.schema().overload_name());
        for (const auto& [position, names] :
             {std::pair{meaning.roles.weight, &weights}, {meaning.roles.bias, &biases}}) {
            if (position != Roles::absent) {
                CHECK(takesTensor(arguments.at(position)));
                CHECK(names->contains(arguments.at(position).name()));
            }
        }
        for (const std::string_view name : hiddenWrites(meaning.quirk)) {
            const auto argument = std::ranges::find(arguments, name, &c10::Argument::name);
            CHECK((argument != arguments.end() ? takesTensor(*argument)
                                               : op.schema().overload_name() == "no_stats"));
        }
    }
}

TEST_CASE("an op is a quantizer if it has a grid and returns real numbers") {
    for (const auto& [op, meaning] : listedOverloads()) {
        CAPTURE(op.schema().name());
        CHECK(meaning.has(Trait::Quantizer) == op.schema().argumentIndexWithName("quant_min").has_value());
    }
}
