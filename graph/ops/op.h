// What fusescope knows about each operator. table.inc has a row for each, and all other code asks by OpKind
// or by a column, never by name. What torch declares, such as writes and randomness, is recorded from torch
// instead.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace fusescope {

/// One meaning, however it was spelled: OpKind::BatchNorm for `aten::cudnn_batch_norm`.
enum class OpKind : std::uint16_t {
#define OP(kind, ...) kind,
#include "graph/ops/table.inc"
#undef OP
    Unlisted,
};

/// Gives an op its colour, and its `category` in the JSON.
enum class Category : std::uint8_t {
    Convolution,
    MatrixProduct,
    Normalisation,
    Activation,
    Attention,
    Pooling,
    Reshaping,
    Quantize,
    Communication,
    Elementwise,
    Reduction,
    Lookup,
    Creation,
    Other,
};

std::string_view categoryName(Category category);

/// An op may have several.
enum class Trait : std::uint8_t {
    None = 0,
    /// Each entry of the result follows from the same entry of each operand, after broadcasting.
    Pointwise = 1U << 0U,
    CollapsesAxes = 1U << 1U, ///< A reduction that removes axes, unlike `cumsum` or `sort`.
    Allocates = 1U << 2U,     ///< Its result holds no values yet.
    Dropout = 1U << 3U,
    Quantizer = 1U << 4U, ///< Rounds real numbers to a grid, and returns real numbers.
    Commutes = 1U << 5U,  ///< Its first two operands can change places.
    /// Maps images to images whatever their strides, as every pointwise op does too.
    AnyLayout = 1U << 6U,
    ImitatesSecond = 1U << 7U, ///< Reads the shape or type of its second argument, and not its values.
};

constexpr Trait operator|(Trait a, Trait b) {
    return static_cast<Trait>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}

/// What an op does beyond what its schema declares.
enum class Quirk : std::uint8_t {
    None,
    Bookkeeping,  ///< Changes nothing about the pass, and is left out.
    Literal,      ///< Announces a tensor that was filled from outside torch.
    Branch,       ///< Turns tensors into a truth value.
    Number,       ///< Turns a tensor into a number.
    Resolve,      ///< As a no-op, the first trace that numpy() and tolist() leave.
    Expose,       ///< As a no-op, the second.
    FastPath,     ///< A whole transformer layer run as one op.
    Restride,     ///< A view that may reach outside the tensor that it views.
    ShapeOnly,    ///< Reads the shape and type of its first operand, and not its values.
    RunningStats, ///< Writes `running_mean` and `running_var` when it uses batch statistics.
    UpdatesStats, ///< Always writes them.
    Observer,     ///< Writes its running range, scale and zero point, unless it is switched off.
    Collective,   ///< A c10d op: writes the tensors of its first argument.
    DynamicShape, ///< The values of its first operand decide its result's shape.
    Fills,        ///< In place, sets every entry of its first operand without reading any.
    WritesSlices, ///< Each of its indices stands for a whole slice across the axis `dim`.
    Staging,      ///< Writes `all_gather_output`, the buffer of a collective that follows.
};

/// The formula in graph/analysis/flops.cpp that gives an op's multiply-adds.
enum class FlopFormula : std::uint8_t {
    None, ///< Has no convolution, matrix product or attention in it.
    Unknown,
    Convolution,
    Product, ///< Each entry of the result sums over the last axis of the input.
    Attention,
    Einsum,
    Tensordot,
    Bilinear,
    Recurrent,  ///< Each step of each sequence meets every weight matrix once.
    FusedLayer, ///< Likewise, with self-attention too.
    ConvolutionBackward,
    AttentionBackward,
    RecurrentBackward, ///< Of one layer and direction: the gradients of its inputs, and of both weights.
    Stacked,           ///< Many products, of groups or of a batch.
    Chain,             ///< Many matrices, multiplied in the cheapest order.
    Filters, ///< A convolution that is not transposed, and that no rule reads. Its weight may be packed.
    Norm,    ///< None, unless it takes the singular values of matrices.
};

/// The rule in graph/analysis/axis_rules.cpp that carries the names of axes from operands to results.
enum class AxisRule : std::uint8_t {
    ByTraits,  ///< Broadcast if it is pointwise, Reduce if it collapses axes, and otherwise none.
    Same,      ///< Every result has the axes of the first operand.
    SameFirst, ///< Only the first result has.
    Broadcast,
    Reduce,
    Cut,  ///< Shortens the axis `dim`.
    Drop, ///< Removes the axis `dim`.
    Swap,
    Permute,
    Move,
    Reshape,
    LikeOther, ///< The result has the axes of the second operand.
    Flatten,
    Unflatten,
    Squeeze,
    Unsqueeze,
    AtLeast, ///< Gives each operand more axes of size 1, as `atleast_3d` does.
    Expand,
    Repeat,
    Concatenate,
    Pad,
    Matmul,
    Linear,
    Einsum,
    Attention,
    Convolution,
    Pool1d,
    Pool2d,
    Pool3d,
    Trailing, ///< Adds or removes the last axis.
    Gather,
    Index,
    Recurrent,
    Loss,
    BatchOnly, ///< Keeps the first axis alone.
};

/// Where a convolution or a product has its operands among its arguments.
struct Roles {
    static constexpr std::uint8_t absent = 0xFF;

    std::uint8_t input = 0;
    std::uint8_t weight = absent;
    std::uint8_t bias = absent;
};

struct OpRow {
    OpKind kind = OpKind::Unlisted;
    std::string_view spellings;
    Category category = Category::Other;
    Trait traits = Trait::None;
    Quirk quirk = Quirk::None;
    FlopFormula flops = FlopFormula::None;
    AxisRule axes = AxisRule::ByTraits;
    Roles roles;
    std::string_view name;     ///< For people, where the first spelling will not do.
    std::string_view overload; ///< The one that rewrites call, where that is not the default one.
};

/// By OpKind.
std::span<const OpRow> opTable();

/// What one spelling means. An op without a row has its own name, and no formula for FLOPs.
struct OpMeaning {
    OpKind kind = OpKind::Unlisted;
    std::string name; ///< The same for every spelling. It is for people to read: compare `kind` instead.
    Category category = Category::Other;
    Trait traits = Trait::None;
    Quirk quirk = Quirk::None;
    FlopFormula flops = FlopFormula::Unknown;
    AxisRule axes = AxisRule::ByTraits;
    Roles roles;
    bool inPlace = false; ///< Spelled as `relu_` and `unsqueeze_` are, which change their first operand.

    [[nodiscard]] bool has(Trait trait) const {
        return (static_cast<unsigned>(traits) & static_cast<unsigned>(trait)) != 0;
    }
    /// Whether it takes only a shape or a type from this argument, as `zeros_like` and `type_as` do.
    [[nodiscard]] bool ignoresValuesOf(std::size_t argument) const {
        return argument == 0 ? quirk == Quirk::ShapeOnly : argument == 1 && has(Trait::ImitatesSecond);
    }
};

/// `schemaName` is such as "aten::relu_". The derivative of a listed op that has no products, and its form
/// for lists of tensors, have its category.
OpMeaning meaningOf(std::string_view schemaName, std::string_view overload = {});

OpMeaning meaningOf(OpKind kind);

/// An operator as the dispatcher knows it, for a rewrite or a lowering pass to call.
struct Callee {
    /// The row's first spelling, or a later one.
    Callee(OpKind kind, std::size_t spelling = 0);
    [[nodiscard]] Callee withOverload(std::string_view other) const;
    [[nodiscard]] Callee inPlace() const;

    std::string name;
    std::string overload;
};

/// "aten::relu" for "aten::relu_".
std::string_view outOfPlaceName(std::string_view schemaName);
/// "relu_" for `aten::relu_`; other namespaces stay.
std::string_view shortName(std::string_view schemaName);

/// True for the ops of torch.distributed. Cheap enough to ask of every nested op.
bool isCommunication(std::string_view schemaName);

/// The arguments that an op with this quirk writes without its schema saying so.
std::span<const std::string_view> hiddenWrites(Quirk quirk);

/// The names that schemas give to a flag, or a probability, which switches off an op's state or
/// randomness when it is false or zero.
std::span<const std::string_view> stateSwitches(const OpMeaning& meaning);

} // namespace fusescope
