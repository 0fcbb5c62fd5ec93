#include "recorder/capture/tensor_facts.h"

#include <ATen/NestedTensorImpl.h>
#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>
#include <span>

namespace fusescope {
namespace {

Shape shapeOf(const c10::TensorImpl& tensor) {
    Shape shape;
    if (const auto* nested =
            tensor.is_nested() ? dynamic_cast<const at::native::NestedTensorImpl*>(&tensor) : nullptr) {
        for (std::int64_t axis = 0; axis < tensor.dim(); ++axis) {
            shape.push_back(nested->opt_size(axis).value_or(raggedSize));
        }
        return shape;
    }
    shape.reserve(tensor.sym_sizes().size());
    for (const c10::SymInt& size : tensor.sym_sizes()) {
        shape.push_back(size.maybe_as_int().value_or(raggedSize));
    }
    return shape;
}

Stored storedIn(const at::native::NestedTensorImpl& nested) {
    Stored stored;
    const at::Tensor& sizes = nested.get_nested_sizes();
    if (sizes.dim() == 2 && sizes.size(1) > 0) {
        const auto table = sizes.accessor<std::int64_t, 2>();
        for (std::int64_t part = 0; part < sizes.size(0); ++part) {
            std::int64_t entries = 1;
            for (std::int64_t axis = 0; axis < sizes.size(1); ++axis) {
                entries *= table[part][axis];
            }
            stored.entries += static_cast<std::uint64_t>(entries);
            stored.squaredLengths += static_cast<std::uint64_t>(table[part][0] * table[part][0]);
        }
    }
    stored.bytes = stored.entries * nested.itemsize();
    return stored;
}

std::optional<Stored> storedIn(const c10::TensorImpl& tensor, const c10::TensorImpl& inner) {
    if (const std::vector<at::Tensor> parts = sparsePartsOf(inner); !parts.empty()) {
        Stored stored{static_cast<std::uint64_t>(parts.back().numel())};
        std::ranges::for_each(parts, [&](const at::Tensor& each) { stored.bytes += each.nbytes(); });
        return stored;
    }
    if (const auto* nested = dynamic_cast<const at::native::NestedTensorImpl*>(&inner)) {
        return storedIn(*nested);
    }
    return tensor.is_nested() && hasPlainStrides(inner) // A jagged one.
               ? std::optional(Stored{static_cast<std::uint64_t>(inner.numel()),
                                      static_cast<std::uint64_t>(inner.numel()) * inner.itemsize()})
               : std::nullopt;
}

} // namespace

std::string dtypeName(c10::ScalarType dtype) {
    return dtype == c10::kFloat ? "float32" : std::string(c10::getDtypeNames(dtype).first);
}

std::string layoutName(c10::Layout layout) {
    switch (layout) {
    case c10::kStrided:
        return "strided";
    case c10::kSparse:
        return "sparse_coo";
    case c10::kSparseCsr:
        return "sparse_csr";
    case c10::kSparseCsc:
        return "sparse_csc";
    case c10::kSparseBsr:
        return "sparse_bsr";
    case c10::kSparseBsc:
        return "sparse_bsc";
    case c10::kMkldnn:
        return "mkldnn";
    default:
        return "jagged";
    }
}

std::string memoryFormatName(c10::MemoryFormat format) {
    constexpr std::array names{"contiguous_format", "preserve_format", "channels_last", "channels_last_3d"};
    return names.at(static_cast<std::size_t>(format));
}

bool hasPlainStrides(const c10::TensorImpl& tensor) {
    return storageOf(tensor) != nullptr && !tensor.is_nested() && !tensor.has_symbolic_sizes_strides();
}

TensorType typeOf(const c10::TensorImpl& tensor, const c10::TensorImpl* inner) {
    TensorType type{.shape = shapeOf(tensor),
                    .dtype = dtypeName(tensor.dtype().toScalarType()),
                    .device = tensor.is_cpu() ? "cpu" : tensor.device().str(),
                    .layout = layoutName(tensor.layout())};
    if (hasPlainStrides(tensor) && type.layout == "strided") {
        type.strides = tensor.strides().vec();
        return type;
    }
    type.stored = storedIn(tensor, inner != nullptr ? *inner : tensor);
    if (tensor.is_nested() && type.layout == "strided") {
        type.layout = "nested";
    }
    return type;
}

Footprint footprintOf(const c10::TensorImpl& tensor) {
    if (!hasPlainStrides(tensor)) {
        return Footprint::everything();
    }
    return {{tensor.sizes().data(), tensor.sizes().size()},
            {tensor.strides().data(), tensor.strides().size()},
            tensor.storage_offset(),
            static_cast<std::int64_t>(tensor.itemsize())};
}

std::vector<at::Tensor> sparsePartsOf(const c10::TensorImpl& tensor) {
    if (const auto* sparse = dynamic_cast<const at::SparseTensorImpl*>(&tensor)) {
        return {sparse->indices(), sparse->values()};
    }
    if (const auto* sparse = dynamic_cast<const at::SparseCsrTensorImpl*>(&tensor)) {
        return {sparse->compressed_indices(), sparse->plain_indices(), sparse->values()};
    }
    return {};
}

void lookAs(c10::TensorImpl& tensor, const at::Tensor& other) {
    // A compressed tensor's shallow_copy_from leaves its parts as they are.
    if (auto* compressed = dynamic_cast<at::SparseCsrTensorImpl*>(&tensor)) {
        const std::vector<at::Tensor> parts = sparsePartsOf(*other.unsafeGetTensorImpl());
        compressed->set_member_tensors(parts[0], parts[1], parts[2], other.sizes());
    } else {
        tensor.shallow_copy_from(other.getIntrusivePtr());
    }
}

const c10::Storage* storageOf(const c10::TensorImpl& tensor) {
    return tensor.unsafe_storage() ? &tensor.unsafe_storage() : nullptr;
}

c10::ScalarType dtypeNamed(const std::string& name) {
    const auto& dtypes = c10::getStringToDtypeMap();
    return dtypes.contains(name) ? dtypes.at(name)
                                 : throw std::runtime_error("torch has no dtype called " + name);
}

std::string briefly(const std::exception& problem) {
    const auto* fromTorch = dynamic_cast<const c10::Error*>(&problem);
    std::string text = fromTorch != nullptr ? fromTorch->what_without_backtrace() : problem.what();
    text.erase(0, text.find_first_not_of('\n'));
    // Advice, or source code, follows.
    return text.substr(
        0, std::min({text.find("\n\n"), text.find("\n:\n"), text.find(". This could be because")}));
}

} // namespace fusescope
