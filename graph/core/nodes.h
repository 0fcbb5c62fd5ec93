// What a recording is made of: layers, ops, tensors, and their shared tables.
#pragma once

#include "graph/core/edges.h"
#include "graph/core/ids.h"
#include "graph/core/value.h"
#include "graph/ops/op.h"

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// The numbers of the enumerators below are stored in .fsr files: add to the end, never reorder.
namespace fusescope {

enum class NodeKind : std::uint8_t { Layer, Op, Tensor, Param };

/// How the recorder learned that a layer was entered.
enum class Via : std::uint8_t {
    Call,     ///< What a forward hook would see.
    Method,   ///< `.forward()` or another method, called directly.
    Inferred, ///< From who owns the parameters that an op read.
};

/// Where a tensor came from.
enum class Origin : std::uint8_t {
    Result, ///< Made by an op.
    Input,
    Parameter,
    Buffer,
    Held,    ///< Existed before the pass, and is neither registered nor an input.
    Literal, ///< Filled from outside torch: `torch.tensor([...])`, `torch.from_numpy`.
    Alias,   ///< Another tensor's memory, reached without an op or changed through a view.
};

/// A module of the model, whether or not it ran.
struct Module {
    std::string path;
    std::string type;
};

/// An argument that is an object of packed weights is followed, after all of torch's arguments, by a list of
/// those weights. That list has the argument's name with this at its end.
constexpr std::string_view packedSuffix = ".tensors";

struct Schema {
    std::string name; ///< With its namespace and without its overload: "aten::add".
    std::string overload;
    std::vector<std::string> arguments;
    OpMeaning meaning = meaningOf(name, overload);
};

/// The line of the user's code that called an op.
struct Site {
    std::string file;
    std::uint32_t line = 0;
};

using Shape = std::vector<std::int64_t>;

/// Counts from the front an axis that torch may count from the back. One that does not exist gives `rank` or
/// more.
constexpr std::size_t fromFront(std::int64_t axis, std::size_t rank) {
    return static_cast<std::size_t>(axis < 0 ? axis + static_cast<std::int64_t>(rank) : axis);
}

/// The size of an axis along which a nested tensor's parts differ.
constexpr std::int64_t raggedSize = -1;

/// What a tensor really holds, where its shape does not say: it is sparse or nested.
struct Stored {
    std::uint64_t entries = 0;
    std::uint64_t bytes = 0;
    std::uint64_t squaredLengths =
        0; ///< Summed over a nested tensor's parts, along their first axis. 0 if unknown.

    auto operator<=>(const Stored&) const = default;
};

struct TensorType {
    Shape shape;
    Shape strides; ///< Empty unless the layout is "strided".
    std::string dtype = "float32";
    std::string device = "cpu";
    std::string layout = "strided";
    std::optional<Stored> stored;

    [[nodiscard]] bool isSparse() const { return layout.starts_with("sparse"); }
    [[nodiscard]] bool isMeta() const { return device == "meta"; }
    [[nodiscard]] bool isOnAccelerator() const { return device != "cpu" && !isMeta(); }
};

/// Whether its entries are real or complex numbers, and not indices or truth values.
inline bool isFloating(const TensorType& type) {
    return !type.dtype.starts_with("int") && !type.dtype.starts_with("uint") && type.dtype != "bool";
}

/// Whether an index of this type picks entries by truth, and not by position.
inline bool isMaskIndex(const TensorType& type) {
    return type.dtype == "bool" || type.dtype == "uint8";
}

/// Nanoseconds, counted from the start of the pass.
struct Interval {
    std::uint64_t start = 0;
    std::uint64_t duration = 0;
};

/// One call of a module.
struct Layer {
    ModuleId module;
    Via via = Via::Call;
    bool training = false;
    std::uint32_t call = 0; ///< Counts this module's calls from 0.
    MethodId method;        ///< None for `forward`, or if it is not known.
    Interval time;
};

/// The entries of a small constant, in row-major order.
using Numbers = std::vector<double>;

/// A constant square mask that lets each query see itself and the keys before it, and no others.
enum class Causal : std::uint8_t {
    No,       ///< Or nobody looked.
    Shows,    ///< True where a key is seen.
    Hides,    ///< True where it is not.
    Additive, ///< Zero where it is seen, and at most -1e9 elsewhere.
};

/// What `--stats` keeps of a tensor. The first four are over its finite entries, and NaN if it has none.
struct Statistics {
    double min = 0;
    double max = 0;
    double mean = 0;
    double deviation = 0;
    std::uint64_t nans = 0;
    std::uint64_t infinities = 0;
    std::vector<std::uint64_t> histogram; ///< Counts, in equal steps from min to max. It may be empty.
};

/// A random projection of a tensor's entries, the same in every pass. Two sketches are about as far apart as
/// their tensors. A tensor that has no more entries than a sketch is kept whole.
struct ValueSketch {
    static constexpr std::size_t size = 128;

    Numbers sums;
    /// Its lower half counts the infinities and NaNs that it leaves out. The upper is a hash of where and
    /// which they are, or 0 in a file that has only the count.
    std::uint64_t nonFinite = 0;
};

/// One version of a value. An in-place op makes a new one.
struct Tensor {
    /// What most tensors lack.
    struct Extras {
        std::string name;
        std::shared_ptr<const Numbers> values; ///< Only for the few constants that fusion rules read.
        std::shared_ptr<const Statistics> statistics;
        std::shared_ptr<const ValueSketch> sketch;
    };

    TypeId type;
    StorageId storage; ///< Shared by tensors that alias each other.
    Origin origin = Origin::Result;
    bool requiresGrad = false;
    Causal causal = Causal::No;
    bool standsIn =
        false;      ///< A library put it in the place of the parameter whose name it has, as offloading does.
    ModuleId owner; ///< Of a parameter, a buffer or a held tensor.
    NodeId producer;
    std::uint32_t slot = 0; ///< Its place among the producer's flattened results.
    Indirect<Extras> extras;

    [[nodiscard]] const std::string& name() const { return extras.get().name; }
    [[nodiscard]] const std::shared_ptr<const Numbers>& values() const { return extras.get().values; }
    [[nodiscard]] const Statistics* statistics() const { return extras.get().statistics.get(); }
    [[nodiscard]] const ValueSketch* sketch() const { return extras.get().sketch.get(); }
    void rename(std::string text) {
        if (text != name()) {
            extras.edit().name = std::move(text);
        }
    }
};

enum class Outcome : std::uint8_t { Returned, Threw, Unfinished };

/// How an op hands values to the program around it.
enum class Leak : std::uint8_t {
    None,
    Branch, ///< As a truth value, so the recording holds one of several paths.
    Number, ///< As a number: `item()`.
    Memory, ///< As the tensor's memory: `numpy()`, `tolist()`.
};

/// The part of a training step that an op is in.
enum class Phase : std::uint8_t {
    Forward,
    Backward,
    Recompute, ///< A forward op that checkpointing runs again during the backward pass.
    Optimizer,
};

struct Body;
struct Kernel;

/// What a fused op stands for.
struct Fusion {
    struct Part {
        RecordedId op;
        OpKind kind;
        OpKind function =
            OpKind::Unlisted; ///< The activation that it spells out with other parts, if it does.
        SchemaId schema;
        ModuleId module; ///< That of its layer, if that ran no other op and has a name.
    };
    std::vector<std::string> rules;
    std::vector<Part> parts;
    std::string name;                     ///< What the user called a group.
    std::shared_ptr<const Body> body;     ///< For an op that no kernel runs: a group, or an estimate.
    std::shared_ptr<const Kernel> kernel; ///< For an op that a back end runs: what it was asked for.
    std::uint32_t digest =
        0;                ///< Of the numbers that its pointwise parts compute with, which no argument shows.
    bool isTimed = false; ///< The op's time was measured. Otherwise it is that of its parts.
};

/// One invocation of an operator.
struct Op {
    SchemaId schema;
    SiteId site;
    std::vector<Value> arguments;
    Leak leak = Leak::None;
    bool random = false;
    bool hasTangents = false; ///< Forward-mode differentiation did more work inside it, which is not seen.
    Outcome outcome = Outcome::Unfinished;
    std::uint32_t call = 0; ///< Counts the ops of this name that one module has run, from 0.
    Interval time;
    NodeId firstResult; ///< Results have consecutive ids.
    std::uint32_t resultCount = 0;
    NodeId forward; ///< The forward op that it differentiates or repeats. It has that op's layer and site.
    Phase phase = Phase::Forward;
    bool isView : 1 = false;   ///< It wrote nothing, and its results are all in its first operand's storage.
    bool wroteNan : 1 = false; ///< Into an operand that it did not return. Only known with statistics.
    bool redistributes : 1 =
        false; ///< It moved its operands' shards first, and computed on others than these.

    // Only a rewrite sets these.
    bool folded = false; ///< Arithmetic on constants, done once ahead of every pass.
    bool helper =
        false; ///< Stands for no recorded op: it fits operands to a fused op, or its result to readers.
    Indirect<Fusion> fusion;

    template <class Visit>
    void forEachOperand(const Visit& visit) const {
        for (const Value& argument : arguments) {
            argument.forEachTensor(visit);
        }
    }
};

/// A tensor that the pass was given or returned, under the name that it has there.
struct Terminal {
    NodeId tensor;
    std::string name;
};

/// What a storage is for.
enum class Use : std::uint8_t { Temporary, Parameter, Gradient, OptimizerState, Saved };

/// The real life of one storage. Its ends are positions among the ops.
struct Lifetime {
    static constexpr std::uint32_t never = std::numeric_limits<std::uint32_t>::max();

    std::uint64_t bytes = 0; ///< The most that it held.
    bool predatesPass = false;
    bool isMeta = false;
    Use use = Use::Temporary;
    std::uint32_t begin = 0;
    std::uint32_t end = never; ///< The first op that ran once it was freed.
    NodeId saver;              ///< The first op that saved it for the backward pass.
};

/// What a storage holds from one position among the ops on.
struct StorageSize {
    std::uint32_t from = 0;
    std::uint64_t bytes = 0;
};

struct Lifetimes {
    std::vector<Lifetime> storages; ///< By StorageId.
    /// Of the few that were resized, all the sizes that they had, in order.
    std::map<std::size_t, std::vector<StorageSize>> sizes;
    /// By position, the most that an op held at once of what it made and freed again.
    std::vector<std::pair<std::uint32_t, std::uint64_t>> scratch;
};

// A recording has up to ten million of each, and has to fit in 4 GB. What few of them have is kept apart.
static_assert(sizeof(Op) <= 80 && sizeof(Tensor) <= 32 && sizeof(Value) <= 16 && sizeof(Lifetime) <= 24);

/// What the backward passes left a parameter that requires a gradient.
struct Gradient {
    std::string parameter;
    bool exists = false;
    double norm = 0; ///< NaN if it is that, and negative if it was not measured.

    [[nodiscard]] bool isMeasured() const { return norm != -1; }
};

struct Failure {
    std::string message;
    NodeId node;           ///< The op that failed or, failing that, the layer that was running.
    bool isCutOff = false; ///< The file ends early. Whether the pass failed is unknown.
};

} // namespace fusescope
