#include "recorder/replay/executable.h"

#include "graph/core/error.h"
#include "recorder/capture/operators.h"
#include "recorder/capture/tensor_facts.h"
#include "recorder/replay/packing.h"

#include <ATen/ScalarOps.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>

#include <fmt/format.h>
#include <set>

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
c10::IValue toIValue(const Argument& value, const c10::TypePtr& type, const c10::TypePtr& realType,
                     bool inFloat64) {
    const c10::TypeKind kind = withoutOptional(realType)->kind();
    if (value.isNone() || value.tensor()) {
        return value.tensor() || type->kind() == c10::TypeKind::TensorType ? at::Tensor() : c10::IValue();
    }
    if (const auto* items = value.as<Argument::List>()) {
        const c10::TypePtr element = withoutOptional(type)->containedType(0);
        c10::impl::GenericList list(element);
        for (const Argument& item : *items) {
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

at::Tensor filledWith(const Numbers& numbers, const RegisterInfo& info) {
    const at::Tensor plain = at::empty(info.type->shape, at::kDouble);
    std::ranges::copy(numbers, plain.mutable_data_ptr<double>());
    return plain.to(c10::Device(info.type->device), dtypeNamed(info.type->dtype));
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

struct Executable::BoundCall {
    struct Operand {
        std::size_t argument;
        std::optional<std::size_t> item; ///< Its place in a list.
        Register from;
    };

    const Call* call;
    std::optional<c10::OperatorHandle> op; ///< Nothing for a generated kernel.
    std::vector<c10::IValue> arguments;    ///< With placeholders for the operands.
    std::vector<Operand> operands;
    std::vector<Register> frees;
    std::unique_ptr<PackedCall> packed;
    mutable GeneratedKernel generated;
};

Executable::Executable(Program program, const Tensors& sources, const KeptPass& kept,
                       const ReplayOptions& options)
    : program_(std::move(program)), kept_(kept), options_(options), initial_(program_.registers.size()) {
    const c10::AutoGradMode noGradients(false);
    // Beyond this, a source that no call changes is widened each time that it is read.
    std::int64_t entriesLeft = 1 << 21;
    const auto begin = [&](Register id, const at::Tensor& tensor) {
        // An mkldnn tensor has no float64, so the check is skipped once an op reads it.
        const bool widens = options.inFloat64 && !tensor.is_mkldnn() &&
                            (program_.dirty.contains(id) || (entriesLeft -= tensor.numel()) > 0);
        initial_[id] = widens ? tensor.to(widened(tensor.scalar_type()), false, true) : tensor;
    };
    for (const Register source : program_.sources) {
        begin(source, sources.at(program_[source].node));
    }
    for (std::size_t index = 0; index < program_.registers.size(); ++index) {
        if (program_.registers[index].literal) {
            begin(Register(index), filledWith(*program_.registers[index].literal, program_.registers[index]));
        }
    }
    runSetup();
    for (const Call& call : program_.calls) {
        if (!call.isSilent) {
            calls_.push_back(bind(call));
        }
    }
    planFrees();
}

Executable::Executable(Executable&&) noexcept = default;
Executable::~Executable() = default;

Executable::BoundCall Executable::bind(const Call& call) const {
    if (call.body) {
        return {&call};
    }
    const Schema& schema = *call.schema;
    BoundCall bound{
        &call, c10::Dispatcher::singleton().findSchemaOrThrow(schema.name.c_str(), schema.overload.c_str())};
    for (const c10::Argument& argument : bound.op->schema().arguments()) {
        const std::size_t position = bound.arguments.size();
        if (const auto object = kept_.objects.find({call.recorded, position});
            object != kept_.objects.end()) {
            bound.arguments.push_back(object->second);
        } else if (std::ranges::count(schema.arguments, argument.name()) == 0) {
            bound.arguments.push_back(argument.default_value().value());
        } else {
            const Argument& value = call.argument(argument.name());
            bound.arguments.push_back(
                toIValue(value, argument.type(), argument.real_type(), options_.inFloat64));
            std::size_t item = 0;
            value.forEachLeaf([&](const Argument& leaf) {
                if (leaf.tensor()) {
                    bound.operands.push_back(
                        {position, value.tensor() ? std::nullopt : std::optional(item), leaf.tensor()});
                }
                ++item;
            });
        }
    }
    bound.packed = call.packs ? std::make_unique<PackedCall>(call, *bound.op) : nullptr;
    return bound;
}

void Executable::runSetup() {
    if (program_.setup.empty()) {
        return;
    }
    Registers registers = start();
    for (const Call& call : program_.setup) {
        execute(bind(call), registers);
    }

    std::set<Register> constants;
    for (const Call& call : program_.setup) {
        if (call.folded) {
            constants.insert(call.results.front().to);
        }
    }
    for (const Call& call : program_.calls) {
        call.forEachOperand([&](Register operand) {
            if (constants.contains(operand)) {
                initial_[operand] = registers[operand];
            }
        });
    }
}

void Executable::planFrees() {
    std::set<Register> usedLater(program_.outputs.begin(), program_.outputs.end());
    for (BoundCall& bound : calls_ | std::views::reverse) {
        const auto use = [&](Register id) {
            if (usedLater.insert(id).second) {
                bound.frees.push_back(id);
            }
        };
        std::ranges::for_each(bound.call->results, use, &Call::Result::to);
        bound.call->forEachOperand(use);
    }
}

Registers Executable::start() const {
    Registers registers = initial_;
    Copier copy;
    for (const Register source : program_.dirty) {
        registers[source] = copy(registers[source]);
    }
    return registers;
}

void Executable::executeGenerated(const BoundCall& bound, Registers& registers) const {
    std::vector<at::Tensor> operands;
    bound.call->forEachOperand([&](Register operand) { operands.push_back(registers[operand]); });
    if (!bound.generated) {
        bound.generated = options_.generate(*bound.call, operands);
    }
    const std::vector<at::Tensor> results = bound.generated(operands);
    for (const auto& [slot, to] : bound.call->results) {
        registers[to] = results.at(slot);
    }
}

void Executable::execute(const BoundCall& bound, Registers& registers) const try {
    const Call& call = *bound.call;
    std::vector<c10::IValue> stack = bound.arguments;
    for (const BoundCall::Operand& operand : bound.operands) {
        at::Tensor tensor = registers[operand.from];
        if (options_.inFloat64 && tensor.is_floating_point() && call.meaning().has(Trait::Quantizer) &&
            operand.argument > 0) {
            tensor = tensor.to(c10::kFloat); // Its settings are float32 whatever it quantizes.
        } else if (options_.inFloat64 && widened(tensor.scalar_type()) != tensor.scalar_type()) {
            tensor = tensor.to(widened(tensor.scalar_type()));
        }
        c10::IValue& argument = stack[operand.argument];
        if (!operand.item) {
            argument = std::move(tensor);
            continue;
        }
        if (argument.is(bound.arguments[operand.argument])) {
            argument = argument.toList().copy();
        }
        argument.toList().set(*operand.item, std::move(tensor));
    }
    {
        const Surroundings surroundings(kept_, call.recorded, options_);
        bound.packed ? bound.packed->run(stack) : bound.op->callBoxed(stack);
    }
    std::vector<at::Tensor> results;
    for (const c10::IValue& returned : stack) {
        forEachTensor(returned, [&](const at::Tensor& tensor) { results.push_back(tensor); });
    }
    for (const auto& [slot, to] : call.results) {
        registers[to] = results.at(slot);
        if (options_.inFloat64) { // A cast that copied must still copy, in case its result is written to.
            const bool copies = call.meaning().kind == OpKind::To && !call.isView;
            // A rule may have read a constant such as sqrt(8), and holds it as float32 rounded it.
            if (program_[to].seen && !call.isView && !call.hasEffects() &&
                registers[to].is_floating_point()) {
                registers[to] = filledWith(*program_[to].seen, program_[to]);
            }
            registers[to] = registers[to].to(widened(registers[to].scalar_type()), false, copies);
        }
    }
} catch (const std::exception& problem) {
    if (!options_.namesFailures) {
        throw;
    }
    throw std::runtime_error(fmt::format("{} failed: {}", bound.call->schema->name, briefly(problem)));
}

std::vector<at::Tensor> Executable::run(Registers registers, const Hook& before, const Hook& after) const {
    const c10::AutoGradMode noGradients(false);
    for (const BoundCall& bound : calls_) {
        if (before) {
            before(*bound.call, registers);
        }
        bound.op ? execute(bound, registers) : executeGenerated(bound, registers);
        if (after) {
            after(*bound.call, registers);
        }
        for (const Register id : bound.frees) {
            registers[id].reset();
        }
    }
    std::vector<at::Tensor> outputs;
    outputs.reserve(program_.outputs.size());
    for (const Register output : program_.outputs) {
        outputs.push_back(output ? registers[output] : at::Tensor());
    }
    return outputs;
}

Tensors sourcesFor(const Program& program, const KeptPass& kept) {
    Tensors sources;
    for (const Register id : program.sources) {
        const RegisterInfo& source = program[id];
        at::Tensor& tensor = sources[source.node] = kept.sources.at(source.recorded).detach();
        // Whether a weight requires gradients decides, even without them, which kernel matmul takes.
        if (source.requiresGrad && !tensor.is_inference()) {
            tensor.set_requires_grad(true);
        }
    }
    return sources;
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
