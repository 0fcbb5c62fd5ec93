#include "recorder/capture/wrappers.h"

namespace fusescope {

bool Unwrapped::isPlain() const {
    return parts.size() == 1 &&
           (shaped.is_same(parts.front()) || shaped.sym_sizes() == parts.front().sym_sizes());
}

Unwrapped contentsOf(Host& host, const at::Tensor& tensor) {
    const at::Tensor outer = withoutWrappers(tensor);
    Unwrapped contents{outer, {outer}};
    if (isSubclass(outer)) {
        host.unwrap(contents);
    }
    return contents;
}

} // namespace fusescope
