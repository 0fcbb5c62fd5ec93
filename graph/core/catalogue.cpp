#include "graph/core/catalogue.h"

#include <array>
#include <ranges>
#include <unordered_map>

namespace fusescope {
namespace {

/// Ops are separated by spaces. "a=b=c" lists b and c as spellings of a. A name without a namespace
/// is in aten, and stands for its in-place form too.
struct Row {
    std::string_view ops;
    Category category;
    Work work = Work::None;
    Quirk quirk = Quirk::None;
};

using enum Category;

constexpr auto rows = std::to_array<Row>({
    {"conv=conv1d=conv2d=conv3d=convolution=_convolution=_convolution_mode=conv_transpose1d=conv_transpose2d"
     "=conv_transpose3d fused_conv=mkldnn::_convolution_pointwise",
     Convolution, Work::Convolution},
    {"mkldnn_convolution cudnn_convolution conv_tbc torchvision::deform_conv2d quantized::conv1d "
     "quantized::conv2d quantized::conv2d_relu quantized::conv3d",
     Convolution, Work::Unknown},

    {"linear fused_linear=mkldnn::_linear_pointwise", MatrixProduct, Work::Product},
    {"matmul=mm=bmm=mv=dot=linalg_matmul", MatrixProduct, Work::Product},
    {"addmm=baddbmm=addmv _addmm_activation", MatrixProduct, Work::AddedProduct},
    {"_grouped_mm _scaled_mm _int_mm", MatrixProduct, Work::Product},
    {"einsum", MatrixProduct, Work::Einsum},
    {"tensordot", MatrixProduct, Work::Tensordot},
    {"bilinear", MatrixProduct, Work::Bilinear},
    {"lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", MatrixProduct,
     Work::Recurrent},
    {"quantized::linear quantized::linear_dynamic quantized::linear_relu", MatrixProduct, Work::Packed},
    {"outer", MatrixProduct},
    {"addbmm _sparse_mm", MatrixProduct, Work::Unknown},

    {"batch_norm=native_batch_norm=_native_batch_norm_legit=_native_batch_norm_legit_no_training"
     "=_batch_norm_impl_index=cudnn_batch_norm instance_norm",
     Normalisation, Work::None, Quirk::RunningStats},
    {"layer_norm=native_layer_norm group_norm=native_group_norm rms_norm _weight_norm", Normalisation},
    {"fusescope::add_norm", Normalisation},
    {"fusescope::swiglu", Activation},
    {"fusescope::rotary fusescope::pointwise", Elementwise},

    {"relu relu6 hardtanh leaky_relu prelu rrelu elu selu celu gelu silu mish glu sigmoid log_sigmoid tanh "
     "hardsigmoid hardswish hardshrink softshrink softplus threshold softmax=_softmax=_safe_softmax "
     "log_softmax=_log_softmax",
     Activation},

    {"scaled_dot_product_attention=_scaled_dot_product_flash_attention_for_cpu"
     "=_scaled_dot_product_flash_attention=_scaled_dot_product_efficient_attention",
     Attention, Work::Attention},
    {"_transformer_encoder_layer_fwd _native_multi_head_attention", Attention, Work::FusedLayer,
     Quirk::FastPath},

    {"max_pool1d=max_pool1d_with_indices max_pool2d=max_pool2d_with_indices "
     "max_pool3d=max_pool3d_with_indices "
     "avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d=_adaptive_avg_pool2d "
     "adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d max_unpool2d "
     "upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact2d upsample_linear1d "
     "upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d grid_sampler torchvision::roi_align "
     "torchvision::roi_pool",
     Pooling},

    {"view=_unsafe_view view_as reshape reshape_as flatten unflatten squeeze unsqueeze permute transpose t "
     "numpy_T mT swapaxes swapdims movedim moveaxis expand expand_as broadcast_to broadcast_tensors "
     "contiguous "
     "clone copy alias detach to=_to_copy type_as select slice narrow diagonal unfold split=split_with_sizes "
     "tensor_split chunk unsafe_chunk unbind cat=concat=concatenate stack hstack vstack repeat tile "
     "repeat_interleave pad=constant_pad_nd roll flip pixel_shuffle pixel_unshuffle channel_shuffle im2col "
     "col2im meshgrid real imag view_as_real view_as_complex resize",
     Reshaping},
    {"as_strided set", Reshaping, Work::None, Quirk::Restride},

    {"fake_quantize_per_tensor_affine fake_quantize_per_channel_affine quantize_per_tensor "
     "quantize_per_channel dequantize",
     Quantize},
    {"fused_moving_avg_obs_fake_quant=_fused_moving_avg_obs_fq_helper", Quantize, Work::None,
     Quirk::Observer},

    {"add sub=subtract rsub mul=multiply div=divide=true_divide floor_divide remainder fmod neg=negative abs "
     "pow square sqrt rsqrt reciprocal exp expm1 log log1p log2 log10 sin cos tan atan atan2 erf sign round "
     "floor ceil trunc clamp=clip clamp_min clamp_max maximum minimum lerp addcmul addcdiv where masked_fill "
     "xlogy cosh sinh asin acos exp2 logit logical_xor isin "
     "fill zero nan_to_num eq ne lt le gt ge isnan isinf isfinite logical_and logical_or logical_not "
     "bitwise_and=__and__=__iand__ bitwise_or=__or__=__ior__ bitwise_xor=__xor__ bitwise_not triu tril "
     "dropout=native_dropout feature_dropout alpha_dropout feature_alpha_dropout bernoulli uniform normal",
     Elementwise},

    {"sum mean var std var_mean prod amax amin aminmax max min argmax argmin all any norm=linalg_vector_norm "
     "logsumexp count_nonzero cumsum cumprod diff topk sort argsort",
     Reduction},

    {"embedding embedding_bag index index_select index_put index_add index_copy gather scatter scatter_add "
     "masked_select masked_scatter one_hot bucketize searchsorted histc",
     Lookup},
    {"nonzero nonzero_numpy argwhere unique=_unique=_unique2 unique_dim unique_consecutive bincount "
     "torchvision::nms",
     Lookup, Work::None, Quirk::DynamicShape},

    {"empty empty_strided zeros ones full arange linspace eye rand randn randint randperm scalar_tensor",
     Creation},
    {"empty_like zeros_like ones_like full_like rand_like randn_like new_empty new_zeros new_ones new_full",
     Creation, Work::None, Quirk::ShapeOnly},
    {"lift_fresh", Creation, Work::None, Quirk::Literal},

    {"is_nonzero equal allclose", Other, Work::None, Quirk::Branch},
    {"item=_local_scalar_dense", Other, Work::None, Quirk::Number},
    {"resolve_conj", Reshaping, Work::None, Quirk::Resolve},
    {"resolve_neg", Other, Work::None, Quirk::Expose},
    {"_assert_tensor_metadata _has_compatible_shallow_copy_type result_type is_same_size is_pinned "
     "profiler::_record_function_enter profiler::_record_function_enter_new profiler::_record_function_exit",
     Other, Work::None, Quirk::Bookkeeping},
});

constexpr std::string_view aten = "aten::";

const std::unordered_map<std::string_view, OpMeaning>& table() {
    static const auto meanings = [] {
        std::unordered_map<std::string_view, OpMeaning> result;
        for (const Row& row : rows) {
            for (const auto op : std::views::split(row.ops, ' ')) {
                const std::string_view spellings(op.begin(), op.end());
                const std::string name(spellings.substr(0, spellings.find('=')));
                for (const auto spelling : std::views::split(spellings, '=')) {
                    result.emplace(std::string_view(spelling.begin(), spelling.end()),
                                   OpMeaning{name, row.category, row.quirk, row.work});
                }
            }
        }
        return result;
    }();
    return meanings;
}

} // namespace

std::string_view categoryName(Category category) {
    static constexpr auto names = std::to_array<std::string_view>(
        {"convolution", "matrix product", "normalisation", "activation", "attention", "pooling", "shape",
         "quantize", "communication", "elementwise", "reduction", "lookup", "creation", "other"});
    return names.at(static_cast<std::size_t>(category));
}

OpMeaning meaningOf(std::string_view schemaName) {
    std::string_view name = schemaName;
    if (name.starts_with(aten)) {
        name.remove_prefix(aten.size());
    }
    if (name.ends_with('_') && !name.ends_with("__")) {
        name.remove_suffix(1);
    }
    if (const auto found = table().find(name); found != table().end()) {
        return found->second;
    }
    if (isCommunication(name)) {
        const bool writes = name.starts_with("c10d::") && name != "c10d::send" && !name.ends_with("barrier");
        return {std::string(name), Communication, writes ? Quirk::Collective : Quirk::None, Work::None};
    }
    return {std::string(name)};
}

bool isPointwise(const OpMeaning& meaning) {
    const std::string& name = meaning.name;
    return (meaning.category == Elementwise || meaning.category == Activation) &&
           !name.ends_with("softmax") && name != "glu" && name != "prelu" && !name.starts_with("tri") &&
           !name.starts_with(compositePrefix);
}

bool collapsesAxes(const OpMeaning& meaning) {
    const std::string& name = meaning.name;
    return meaning.category == Reduction && !name.starts_with("cum") && !name.ends_with("sort") &&
           name != "diff" && name != "topk";
}

bool allocatesOnly(const OpMeaning& meaning) {
    return meaning.category == Creation && meaning.name.find("empty") != std::string::npos;
}

bool isCommunication(std::string_view schemaName) {
    return schemaName.starts_with("c10d") || schemaName.starts_with("_c10d");
}

std::span<const std::string_view> hiddenWrites(Quirk quirk) {
    static constexpr auto statistics = std::to_array<std::string_view>({"running_mean", "running_var"});
    static constexpr auto observer =
        std::to_array<std::string_view>({"running_min", "running_max", "scale", "zero_point"});
    if (quirk == Quirk::RunningStats) {
        return statistics;
    }
    return quirk == Quirk::Observer ? observer : std::span<const std::string_view>();
}

std::span<const std::string_view> stateSwitches(std::string_view name) {
    static constexpr auto general =
        std::to_array<std::string_view>({"train", "training", "use_input_stats", "dropout", "dropout_p"});
    static constexpr auto dropout = std::to_array<std::string_view>({"train", "p"});
    if (name.ends_with("dropout")) {
        return dropout;
    }
    return general;
}

} // namespace fusescope
