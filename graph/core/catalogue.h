// The op catalogue: maps the many spellings of an op to one meaning. The recorder, labels, colours,
// costs and rules all read it, and keep no lists of spellings of their own.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace fusescope {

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
    Observer,     ///< Writes its running range, scale and zero point, unless it is switched off.
    Collective,   ///< A c10d op: writes the tensors of its first argument.
    DynamicShape, ///< The values of its first operand decide its result's shape.
};

/// The formula that gives an op's multiply-adds.
enum class Work : std::uint8_t {
    None, ///< Has no convolution, matrix product or attention in it.
    Unknown,
    Convolution,
    Product,      ///< Of its first two operands.
    AddedProduct, ///< Of its second and third.
    Attention,
    Einsum,
    Tensordot,
    Bilinear,
    Recurrent,  ///< Each step of each sequence meets every weight matrix once.
    FusedLayer, ///< Likewise, with self-attention too.
    Packed,     ///< A linear layer whose weights are an object.
};

struct OpMeaning {
    std::string name; ///< The same for every spelling: "batch_norm" for `aten::cudnn_batch_norm`.
    Category category = Category::Other;
    Quirk quirk = Quirk::None;
    Work work = Work::Unknown;
};

/// `schemaName` is such as "aten::relu_". An op that is not listed keeps its own name.
OpMeaning meaningOf(std::string_view schemaName);

/// True if each entry of the result follows from the same entry of each operand, after broadcasting.
bool isPointwise(const OpMeaning& meaning);

/// True for a reduction that collapses axes, unlike `cumsum` or `sort`.
bool collapsesAxes(const OpMeaning& meaning);

/// The namespace of the composite ops that rewrites make.
constexpr std::string_view compositePrefix = "fusescope::";

/// True for `empty` and its kin, whose results hold no values yet.
bool allocatesOnly(const OpMeaning& meaning);

/// True for the ops of torch.distributed. Cheap enough to ask of every nested op.
bool isCommunication(std::string_view schemaName);

/// The arguments that an op with this quirk writes without its schema saying so.
std::span<const std::string_view> hiddenWrites(Quirk quirk);

/// The names that schemas give to a flag, or a probability, which switches off an op's state or
/// randomness when it is false or zero.
std::span<const std::string_view> stateSwitches(std::string_view name);

} // namespace fusescope
