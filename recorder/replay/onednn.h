// What the files that call oneDNN's own library share. conda's torch comes with it, and PyPI's keeps its copy
// to itself.
#pragma once

#ifdef FUSESCOPE_HAS_ONEDNN

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include <dnnl.hpp>

namespace fusescope::onednn {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
constexpr auto real = dnnl::memory::data_type::f32;

inline const dnnl::engine& engine() {
    static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
    return cpu;
}

inline dnnl::memory memoryAt(const Layout& layout, const void* data) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): oneDNN takes what it only reads that way too.
    return {layout, engine(), const_cast<void*>(data)};
}

inline dnnl::memory memoryOf(const Layout& layout, const at::Tensor& tensor) {
    return memoryAt(layout, tensor.const_data_ptr());
}

inline at::Tensor bytesFor(const Layout& layout) {
    return at::empty({static_cast<std::int64_t>(layout.get_size())}, at::kByte);
}

/// Each run brings its own scratch memory, so that threads can share a primitive.
inline dnnl::primitive_attr settingsWith(const dnnl::post_ops& steps) {
    dnnl::primitive_attr settings;
    settings.set_post_ops(steps);
    settings.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    return settings;
}

inline void execute(const dnnl::primitive& primitive,
                    const std::unordered_map<int, dnnl::memory>& arguments) {
    thread_local dnnl::stream stream(engine());
    primitive.execute(stream, arguments);
    stream.wait();
}

} // namespace fusescope::onednn

#endif
