#include "recorder/capture/operators.h"

#include "recorder/capture/packed_weights.h"
#include "recorder/capture/readings.h"
#include "recorder/capture/tensor_facts.h"

#include <ATen/core/class_type.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <cstring>

namespace fusescope {
namespace {

using NodeOf = c10::function_ref<NodeId(const at::Tensor&)>;

Operator describe(const c10::FunctionSchema& schema) {
    Operator op{.schema = {schema.name(), schema.overload_name(), {}}};
    op.returnCount = schema.returns().size();
    if (const auto handle = c10::Dispatcher::singleton().findSchema(schema.operator_name())) {
        op.seeded = handle->hasTag(at::Tag::nondeterministic_seeded);
        op.changesOnlyMetadata = handle->hasTag(at::Tag::inplace_view);
    }
    for (const c10::Argument& argument : schema.arguments()) {
        const auto among = [&](std::span<const std::string_view> names) {
            return std::ranges::count(names, argument.name()) > 0;
        };
        const auto optional = argument.real_type()->cast<c10::OptionalType>();
        const c10::AliasInfo* alias = argument.alias_info();
        const bool declared =
            alias != nullptr &&
            (alias->isWrite() || std::ranges::any_of(alias->containedTypes(), &c10::AliasInfo::isWrite));
        op.arguments.push_back({
            .fallback = argument.default_value(),
            .kind = (optional ? optional->getElementType() : argument.real_type())->kind(),
            .written = (declared && !op.changesOnlyMetadata && op.schema.meaning.quirk != Quirk::Observer) ||
                       (op.schema.meaning.quirk == Quirk::Collective && op.arguments.empty()),
            .writtenWhenActive = among(hiddenWrites(op.schema.meaning.quirk)),
            .isSwitch = among(stateSwitches(op.schema.meaning)),
        });
        op.schema.arguments.push_back(argument.name());
    }
    op.mayBeActive = op.seeded || std::ranges::any_of(op.arguments, &Operator::Argument::writtenWhenActive);
    for (std::size_t index = 0; index < op.arguments.size(); ++index) {
        if (holdsPackedWeights(*schema.arguments()[index].type())) {
            op.packed.push_back(index);
            op.schema.arguments.push_back(schema.arguments()[index].name() + std::string(packedSuffix));
        }
    }
    return op;
}

Value::Data fromScalar(const c10::Scalar& scalar) {
    if (scalar.isSymbolic()) {
        return Symbol{"symbolic"};
    }
    if (scalar.isBoolean()) {
        return scalar.toBool();
    }
    if (scalar.isComplex()) {
        return static_cast<std::complex<double>>(scalar.toComplexDouble());
    }
    if (scalar.type() == c10::kLong) {
        return scalar.toLong();
    }
    return scalar.toDouble();
}

/// Schemas pass dtypes, layouts and memory formats as integers.
Value::Data fromInteger(std::int64_t integer, c10::TypeKind kind) {
    switch (kind) {
    case c10::TypeKind::ScalarTypeType:
        return Symbol{dtypeName(static_cast<c10::ScalarType>(integer))};
    case c10::TypeKind::LayoutType:
        return Symbol{layoutName(static_cast<c10::Layout>(integer))};
    case c10::TypeKind::MemoryFormatType:
        return Symbol{memoryFormatName(static_cast<c10::MemoryFormat>(integer))};
    default:
        return integer;
    }
}

Value::Data fromWrappedNumber(const at::Tensor& tensor) {
    const void* data = tensor.const_data_ptr();
    switch (tensor.scalar_type()) {
    case c10::kDouble:
        return *static_cast<const double*>(data);
    case c10::kLong:
        return *static_cast<const std::int64_t*>(data);
    case c10::kBool:
        return *static_cast<const bool*>(data);
    default:
        return fromScalar(tensor.item());
    }
}

Value::Data toData(const c10::IValue& value, c10::TypeKind kind, NodeOf nodeOf) {
    if (value.isTensor()) {
        const at::Tensor& tensor = value.toTensor();
        if (isRealTensor(tensor)) {
            return nodeOf(tensor);
        }
        return tensor.defined() ? fromWrappedNumber(tensor) : Value::Data();
    }
    if (value.isNone()) {
        return {};
    }
    if (value.isInt()) {
        return fromInteger(value.toInt(), kind);
    }
    if (value.isScalar()) {
        return fromScalar(value.toScalar());
    }
    if (value.isList()) {
        Value::List items;
        items.reserve(value.toListRef().size());
        for (const c10::IValue& item : value.toListRef()) {
            items.push_back({toData(item, c10::TypeKind::AnyType, nodeOf)});
        }
        return items;
    }
    if (value.isString()) {
        return value.toStringRef();
    }
    if (value.isDevice()) {
        return Symbol{value.toDevice().str()};
    }
    const auto name = value.isObject() ? value.toObjectRef().type()->name() : std::nullopt;
    return Symbol{name ? name->name() : value.tagKind()};
}

/// Compares without running an op, which `==` on IValues would for tensors.
bool equalsDefault(const c10::IValue& value, const c10::IValue& fallback) {
    if (value.isTensor() || value.isNone() || fallback.isNone()) {
        return fallback.isNone() && (value.isNone() || (value.isTensor() && !value.toTensor().defined()));
    }
    if (value.isList() && fallback.isList()) {
        return std::ranges::equal(value.toListRef(), fallback.toListRef(), equalsDefault);
    }
    if (value.isDouble() && fallback.isInt()) {
        return value.toDouble() == static_cast<double>(fallback.toInt());
    }
    return value == fallback;
}

} // namespace

Values Operator::inputsOf(const at::RecordFunction& event) const {
    const auto stack = event.inputs();
    if (stack.size() < arguments.size()) {
        throw std::logic_error(schema.name + " was called with fewer arguments than its schema has");
    }
    return Values(stack.data(), stack.size()).last(arguments.size());
}

Values Operator::outputsOf(const at::RecordFunction& event) const {
    return Values(event.outputs()).last(std::min(returnCount, event.outputs().size()));
}

bool Operator::convertsNothing(Values inputs) const {
    if (schema.meaning.kind != OpKind::To ||
        std::ranges::count(schema.arguments, "copy") == 0) { // `_to_copy` always does.
        return false;
    }
    const at::Tensor& tensor = inputs.front().toTensor();
    return std::ranges::all_of(std::views::iota(std::size_t{1}, inputs.size()), [&](std::size_t i) {
        const c10::IValue& given = inputs[i];
        return given.isNone() ||
               (given.isBool() && (schema.arguments[i] == "non_blocking" || !given.toBool())) ||
               (given.isDevice() && given.toDevice() == tensor.device()) ||
               (schema.arguments[i] == "dtype" && given.toScalarType() == tensor.scalar_type()) ||
               (schema.arguments[i] == "layout" && given.toLayout() == tensor.layout());
    });
}

bool Operator::isActive(Values inputs) const {
    if (schema.meaning.quirk == Quirk::Observer) {
        return numbersOf(inputs[1].toTensor()) != Numbers{0}; // observer_on
    }
    bool hasSwitch = false;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        if (arguments[i].isSwitch && inputs[i].isScalar()) {
            hasSwitch = true;
            if (!inputs[i].toScalar().toBool()) {
                return false;
            }
        }
    }
    return hasSwitch || schema.meaning.quirk != Quirk::RunningStats;
}

Operator* Operators::find(const at::RecordFunction& event) {
    const char* name = event.name();
    const auto known = byName_.find(name);
    if (known != byName_.end() && std::strcmp(known->second->schema.name.c_str(), name) == 0 &&
        std::strcmp(known->second->schema.overload.c_str(), event.overload_name()) == 0) {
        return known->second.get();
    }
    const std::optional<c10::FunctionSchema> schema = event.operator_schema();
    return schema ? (byName_[name] = std::make_unique<Operator>(describe(*schema))).get() : nullptr;
}

bool isRealTensor(const at::Tensor& tensor) {
    return tensor.defined() && !tensor.unsafeGetTensorImpl()->is_wrapped_number();
}

void forEachTensorInside(const c10::IValue& value, c10::function_ref<void(const at::Tensor&)> visit) {
    if (value.isList()) {
        for (const c10::IValue& item : value.toListRef()) {
            forEachTensor(item, visit);
        }
    } else if (value.isTuple()) {
        for (const c10::IValue& item : value.toTupleRef().elements()) {
            forEachTensor(item, visit);
        }
    } else if (value.isGenericDict()) {
        for (const auto& item : value.toGenericDict()) {
            forEachTensor(item.value(), visit);
        }
    }
}

Value toValue(const c10::IValue& value, const Operator::Argument& argument, NodeOf nodeOf) {
    return {toData(value, argument.kind, nodeOf),
            argument.fallback && equalsDefault(value, *argument.fallback)};
}

} // namespace fusescope
