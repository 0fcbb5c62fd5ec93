#include "recorder/replay/program.h"

#include "graph/core/error.h"
#include "recorder/capture/operators.h"
#include "recorder/capture/tensor_facts.h"

#include <ATen/ScalarOps.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>

#include <format>

namespace fusescope {
namespace {

template <class Enum>
Enum named(const std::string& name, std::string (*nameOf)(Enum), std::initializer_list<Enum> choices) {
    for (const Enum choice : choices) {
        if (nameOf(choice) == name) {
            return choice;
        }
    }
    throw std::runtime_error("the replayer does not know " + name);
}

c10::ScalarType widened(c10::ScalarType dtype) {
    return c10::isFloatingType(dtype)  ? c10::kDouble
           : c10::isComplexType(dtype) ? c10::kComplexDouble
                                       : dtype;
}

c10::IValue fromSymbol(const std::string& name, c10::TypeKind kind, bool inFloat64) {
    using c10::MemoryFormat;
    switch (kind) {
    case c10::TypeKind::ScalarTypeType:
        return inFloat64 ? widened(dtypeNamed(name)) : dtypeNamed(name);
    case c10::TypeKind::LayoutType:
        return named(name, layoutName,
                     {c10::kStrided, c10::kSparse, c10::kSparseCsr, c10::kSparseCsc, c10::kSparseBsr,
                      c10::kSparseBsc, c10::kMkldnn});
    case c10::TypeKind::MemoryFormatType:
        return named(name, memoryFormatName,
                     {MemoryFormat::Contiguous, MemoryFormat::Preserve, MemoryFormat::ChannelsLast,
                      MemoryFormat::ChannelsLast3d});
    case c10::TypeKind::DeviceObjType:
        return c10::Device(name);
    default:
        throw std::runtime_error("an argument is a " + name + ", which the recorder does not keep");
    }
}

c10::TypePtr withoutOptional(const c10::TypePtr& type) {
    const auto optional = type->cast<c10::OptionalType>();
    return optional ? optional->getElementType() : type;
}

/// A tensor becomes a placeholder. Schemas show dtypes as integers in `type`, and as they are in `realType`.
c10::IValue toIValue(const Value& value, const c10::TypePtr& type, const c10::TypePtr& realType,
                     bool inFloat64) {
    const c10::TypeKind kind = withoutOptional(realType)->kind();
    if (value.isNone() || value.tensor()) {
        return value.tensor() || type->kind() == c10::TypeKind::TensorType ? at::Tensor() : c10::IValue();
    }
    if (const auto* items = value.as<Value::List>()) {
        const c10::TypePtr element = withoutOptional(type)->containedType(0);
        c10::impl::GenericList list(element);
        for (const Value& item : *items) {
            list.push_back(toIValue(item, element, element, inFloat64));
        }
        return list;
    }
    if (const auto* symbol = value.as<Symbol>()) {
        return fromSymbol(symbol->name, kind, inFloat64);
    }
    if (const auto* text = value.as<std::string>()) {
        return *text;
    }
    c10::Scalar scalar = value.isTrue();
    if (const auto* integer = value.as<std::int64_t>();
        integer != nullptr && kind != c10::TypeKind::FloatType) {
        scalar = *integer;
    } else if (const auto real = value.number()) {
        scalar = *real;
    } else if (const auto* number = value.as<std::complex<double>>()) {
        scalar = c10::complex<double>(*number);
    }
    // A plain tensor in the place of a wrapped number would change type promotion.
    return kind == c10::TypeKind::TensorType ? c10::IValue(at::native::wrapped_scalar_tensor(scalar))
                                             : scalar;
}

at::Tensor fromLiteral(const Listing::Literal& literal) {
    const at::Tensor plain = at::empty(literal.type.shape, at::kDouble);
    std::ranges::copy(*literal.values, plain.mutable_data_ptr<double>());
    return plain.to(c10::Device(literal.type.device), dtypeNamed(literal.type.dtype));
}

/// Puts the thread into the state that the pass was in at one op, and back.
class Surroundings {
public:
    Surroundings(const KeptPass& kept, NodeId op, const ReplayOptions& options)
        : gradients_(options.gradients && kept.gradients.contains(op)) {
        if (const auto random = kept.randomness.find(op); random != kept.randomness.end()) {
            at::Generator generator = random->second.generator;
            random_ = {generator, generator.get_state()};
            generator.set_state(random->second.state);
        }
        if (const auto cast = kept.autocast.find(op); cast != kept.autocast.end() && !options.inFloat64) {
            const auto [device, dtype] = cast->second;
            autocast_ = {device, at::autocast::get_autocast_dtype(device),
                         at::autocast::is_autocast_enabled(device)};
            at::autocast::set_autocast_dtype(device, dtype);
            at::autocast::set_autocast_enabled(device, true);
        }
    }
    Surroundings(const Surroundings&) = delete;
    Surroundings& operator=(const Surroundings&) = delete;

    ~Surroundings() { // NOLINT(bugprone-exception-escape): it restores a state that was valid.
        if (random_) {
            random_->generator.set_state(random_->state);
        }
        if (autocast_) {
            const auto [device, dtype, enabled] = *autocast_;
            at::autocast::set_autocast_enabled(device, enabled);
            at::autocast::set_autocast_dtype(device, dtype);
            at::autocast::clear_cache();
        }
    }

private:
    c10::AutoGradMode gradients_;
    std::optional<KeptPass::Randomness> random_;
    std::optional<std::tuple<c10::DeviceType, c10::ScalarType, bool>> autocast_;
};

} // namespace

struct Program::Call {
    struct Operand {
        std::size_t argument;
        std::optional<std::size_t> item; ///< Its place in a list.
        std::size_t place;
    };

    const Instruction* instruction;
    c10::OperatorHandle op;
    std::vector<c10::IValue> arguments;
    std::vector<Operand> operands;
    std::vector<std::pair<std::size_t, std::size_t>> results; ///< Slot and place.
    std::vector<std::size_t> frees;
    bool isQuantizer = false;
};

Program::Program(Listing listing, const Tensors& sources, const KeptPass& kept, const ReplayOptions& options)
    : listing_(std::move(listing)), kept_(kept), options_(options) {
    const c10::AutoGradMode noGradients(false);
    const auto begin = [&](NodeId name, const at::Tensor& tensor) {
        const std::size_t at = place(name);
        initial_[at] = options.inFloat64 ? tensor.to(widened(tensor.scalar_type()), false, true) : tensor;
    };
    for (const NodeId source : listing_.sources) {
        begin(source, sources.at(source));
    }
    for (const auto& [name, literal] : listing_.literals) {
        begin(name, fromLiteral(literal));
    }
    for (const Instruction& instruction : listing_.instructions) {
        calls_.push_back(compile(instruction));
    }
    if (options.foldAhead) {
        foldAhead();
    }
    planFrees();
}

Program::Program(Program&&) noexcept = default;
Program::~Program() = default;

std::size_t Program::place(NodeId name) {
    const std::size_t at = places_.try_emplace(name, places_.size()).first->second;
    initial_.resize(places_.size());
    return at;
}

Program::Call Program::compile(const Instruction& instruction) {
    const Schema& schema = instruction.schema;
    Call call{&instruction,
              c10::Dispatcher::singleton().findSchemaOrThrow(schema.name.c_str(), schema.overload.c_str())};
    call.isQuantizer = meaningOf(schema.name).has(Trait::Quantizer);
    for (const c10::Argument& argument : call.op.schema().arguments()) {
        const std::size_t position = call.arguments.size();
        const auto given = static_cast<std::size_t>(std::ranges::find(schema.arguments, argument.name()) -
                                                    schema.arguments.begin());
        if (const auto object = kept_.objects.find({instruction.recorded, position});
            object != kept_.objects.end()) {
            call.arguments.push_back(object->second);
        } else if (given == schema.arguments.size()) {
            call.arguments.push_back(argument.default_value().value());
        } else {
            const Value& value = instruction.arguments[given];
            call.arguments.push_back(
                toIValue(value, argument.type(), argument.real_type(), options_.inFloat64));
            std::size_t item = 0;
            value.forEachLeaf([&](const Value& leaf) {
                if (leaf.tensor()) {
                    call.operands.push_back({position, value.tensor() ? std::nullopt : std::optional(item),
                                             place(leaf.tensor())});
                }
                ++item;
            });
        }
    }
    for (const auto& [slot, result] : instruction.results) {
        call.results.emplace_back(slot, place(result));
    }
    return call;
}

void Program::foldAhead() {
    std::vector<bool> neededAhead(places_.size());
    std::vector<bool> neededLater(places_.size());
    for (const NodeId output : listing_.outputs) {
        neededLater[places_.at(output)] = true;
    }
    std::vector<Call> ahead;
    std::vector<Call> later;
    for (const Call& call : calls_ | std::views::reverse) {
        const auto feeds = [&](const std::vector<bool>& needed) {
            return std::ranges::any_of(call.results,
                                       [&](const auto& result) { return needed[result.second]; });
        };
        const bool runsAhead = call.instruction->folded || feeds(neededAhead);
        const bool runsLater = !call.instruction->folded && (!runsAhead || feeds(neededLater));
        for (const Call::Operand& operand : call.operands) {
            neededAhead[operand.place] = neededAhead[operand.place] || runsAhead;
            neededLater[operand.place] = neededLater[operand.place] || runsLater;
        }
        if (runsAhead) {
            ahead.push_back(call);
        }
        if (runsLater) {
            later.push_back(call);
        }
    }
    std::vector<at::Tensor> tensors = start().tensors_;
    for (const Call& call : ahead | std::views::reverse) {
        execute(call, tensors);
        for (const auto& [slot, at] : call.results) {
            initial_[at] = call.instruction->folded && neededLater[at] ? tensors[at] : at::Tensor();
        }
    }
    calls_.assign(later.rbegin(), later.rend());
}

void Program::planFrees() {
    std::vector<bool> usedLater(places_.size());
    for (const NodeId output : listing_.outputs) {
        usedLater[places_.at(output)] = true;
    }
    for (Call& call : calls_ | std::views::reverse) {
        const auto use = [&](std::size_t at) {
            if (!usedLater[at]) {
                usedLater[at] = true;
                call.frees.push_back(at);
            }
        };
        std::ranges::for_each(call.results, use, &std::pair<std::size_t, std::size_t>::second);
        std::ranges::for_each(call.operands, use, &Call::Operand::place);
    }
}

Registers Program::start() const {
    Registers registers;
    registers.places_ = &places_;
    registers.tensors_ = initial_;
    Copier copy;
    for (const NodeId source : listing_.dirty) {
        registers[source] = copy(registers[source]);
    }
    return registers;
}

void Program::execute(const Call& call, std::vector<at::Tensor>& tensors) const {
    std::vector<c10::IValue> stack = call.arguments;
    for (const Call::Operand& operand : call.operands) {
        at::Tensor tensor = tensors[operand.place];
        if (options_.inFloat64 && call.isQuantizer && operand.argument > 0 && tensor.is_floating_point()) {
            tensor = tensor.to(c10::kFloat); // Its settings are float32 whatever it quantizes.
        }
        c10::IValue& argument = stack[operand.argument];
        if (!operand.item) {
            argument = std::move(tensor);
            continue;
        }
        if (argument.is(call.arguments[operand.argument])) {
            argument = argument.toList().copy();
        }
        argument.toList().set(*operand.item, std::move(tensor));
    }
    {
        const Surroundings surroundings(kept_, call.instruction->recorded, options_);
        call.op.callBoxed(stack);
    }
    std::vector<at::Tensor> results;
    for (const c10::IValue& returned : stack) {
        forEachTensor(returned, [&](const at::Tensor& tensor) { results.push_back(tensor); });
    }
    for (const auto& [slot, at] : call.results) {
        tensors[at] = results.at(slot);
        if (options_.inFloat64) { // A cast that copied must still copy, in case its result is written to.
            const bool copies = call.instruction->schema.name == "aten::to" && !call.instruction->isView;
            tensors[at] = tensors[at].to(widened(tensors[at].scalar_type()), false, copies);
        }
    }
}

std::vector<at::Tensor> Program::run(Registers registers, const Hook& before, const Hook& after) const {
    const c10::AutoGradMode noGradients(false);
    for (const Call& call : calls_) {
        if (before) {
            before(*call.instruction, registers);
        }
        try {
            execute(call, registers.tensors_);
        } catch (const std::exception& problem) {
            throw std::runtime_error(
                std::format("{} failed: {}", call.instruction->schema.name, briefly(problem)));
        }
        if (after) {
            after(*call.instruction, registers);
        }
        for (const std::size_t at : call.frees) {
            registers.tensors_[at].reset();
        }
    }
    std::vector<at::Tensor> outputs;
    outputs.reserve(listing_.outputs.size());
    for (const NodeId output : listing_.outputs) {
        outputs.push_back(registers[output]);
    }
    return outputs;
}

std::vector<const Instruction*> Program::instructions() const {
    std::vector<const Instruction*> all(calls_.size());
    std::ranges::transform(calls_, all.begin(), &Call::instruction);
    return all;
}

at::Tensor Copier::operator()(const at::Tensor& tensor) {
    const c10::AutoGradMode noGradients(false);
    if (tensor.layout() != c10::kStrided || tensor.is_nested() || tensor.is_quantized()) {
        return tensor.clone();
    }
    auto& [old, fresh] = copies_[tensor.storage().unsafeGetStorageImpl()];
    if (!old) {
        old = tensor.storage();
        fresh = at::empty({0}, at::device(tensor.device()).dtype(at::kByte)).set_(old).clone().storage();
    }
    return at::empty({0}, tensor.options())
        .set_(fresh, tensor.storage_offset(), tensor.sizes(), tensor.strides());
}

} // namespace fusescope
