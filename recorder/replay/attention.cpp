#include "recorder/replay/attention.h"

#include "recorder/replay/onednn.h"

#ifdef FUSESCOPE_HAS_ONEDNN

#include <ATen/Parallel.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

#include <atomic>
#include <cmath>
#include <map>
#include <mutex>

namespace fusescope {
namespace {

/// Some queries of one head, with the keys that they see. Their scores stay in the cache.
struct Tile {
    struct Form {
        std::int64_t queries;
        std::int64_t keys;
        std::int64_t width;
        std::int64_t valueWidth;
        std::array<std::int64_t, 4>
            pitches;           ///< From row to row, of the query, the key, the value and the result.
        std::int64_t maskRows; ///< 0 for no mask, and 1 for one that all queries share.
        float scale;

        auto operator<=>(const Form&) const = default;
    };

    explicit Tile(const Form& form) {
        const auto matrix = [](std::int64_t rows, std::int64_t columns, const dnnl::memory::dims& strides) {
            return onednn::Layout({rows, columns}, onednn::real, strides);
        };
        query = matrix(form.queries, form.width, {form.pitches[0], 1});
        key = matrix(form.width, form.keys, {1, form.pitches[1]});
        value = matrix(form.keys, form.valueWidth, {form.pitches[2], 1});
        result = matrix(form.queries, form.valueWidth, {form.pitches[3], 1});
        scores = matrix(form.queries, form.keys, {form.keys, 1});
        dnnl::post_ops steps;
        steps.append_eltwise(dnnl::algorithm::eltwise_linear, form.scale, 0);
        if (form.maskRows > 0) {
            steps.append_binary(dnnl::algorithm::binary_add,
                                mask = matrix(form.maskRows, form.keys, {form.keys, 1}));
        }
        const dnnl::primitive_attr plain = onednn::settingsWith({});
        const dnnl::matmul::primitive_desc first(onednn::engine(), query, key, scores,
                                                 onednn::settingsWith(steps));
        const dnnl::softmax_forward::primitive_desc second(
            onednn::engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::softmax_accurate, scores,
            scores, 1, plain);
        const dnnl::matmul::primitive_desc third(onednn::engine(), scores, value, result, plain);
        scratch = std::max({first.scratchpad_desc(), second.scratchpad_desc(), third.scratchpad_desc()},
                           [](const auto& a, const auto& b) { return a.get_size() < b.get_size(); });
        score = dnnl::matmul(first);
        weigh = dnnl::softmax_forward(second);
        mix = dnnl::matmul(third);
    }

    /// `at` has where the query, the key, the value, the result and the mask begin. False if a score is
    /// NaN, or too large.
    [[nodiscard]] bool run(const std::array<const float*, 5>& at) const {
        const at::Tensor room = onednn::bytesFor(scratch);
        const at::Tensor numbers = onednn::bytesFor(scores);
        const dnnl::memory spare = onednn::memoryOf(scratch, room);
        const dnnl::memory weights = onednn::memoryOf(scores, numbers);
        onednn::execute(score,
                        {{DNNL_ARG_SRC, onednn::memoryAt(query, at[0])},
                         {DNNL_ARG_WEIGHTS, onednn::memoryAt(key, at[1])},
                         {DNNL_ARG_ATTR_MULTIPLE_POST_OP(1) | DNNL_ARG_SRC_1, onednn::memoryAt(mask, at[4])},
                         {DNNL_ARG_DST, weights},
                         {DNNL_ARG_SCRATCHPAD, spare}});
        // oneDNN's softmax makes a number of a NaN.
        if (!(numbers.view(at::kFloat).sum().item<float>() < HUGE_VALF)) {
            return false;
        }
        onednn::execute(weigh,
                        {{DNNL_ARG_SRC, weights}, {DNNL_ARG_DST, weights}, {DNNL_ARG_SCRATCHPAD, spare}});
        onednn::execute(mix, {{DNNL_ARG_SRC, weights},
                              {DNNL_ARG_WEIGHTS, onednn::memoryAt(value, at[2])},
                              {DNNL_ARG_DST, onednn::memoryAt(result, at[3])},
                              {DNNL_ARG_SCRATCHPAD, spare}});
        return true;
    }

    onednn::Layout query, key, value, result, scores, mask, scratch;
    dnnl::primitive score, weigh, mix;
};

/// With the mask that hides later keys from it, if it `isCausal`.
std::shared_ptr<const std::pair<Tile, at::Tensor>> tileOf(const Tile::Form& form, bool isCausal) {
    constexpr std::size_t mostTiles = 256;
    static std::mutex lock;
    static std::map<std::pair<Tile::Form, bool>, std::shared_ptr<const std::pair<Tile, at::Tensor>>> tiles;
    const std::scoped_lock held(lock);
    if (tiles.size() > mostTiles) {
        tiles.clear();
    }
    auto& tile = tiles[{form, isCausal}];
    if (!tile) {
        const at::Tensor later = isCausal ? at::full({form.queries, form.keys}, -HUGE_VAL, at::kFloat)
                                                .triu_(form.keys - form.queries + 1)
                                          : at::Tensor();
        tile = std::make_shared<const std::pair<Tile, at::Tensor>>(Tile(form), later);
    }
    return tile;
}

bool fitsTiles(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value, bool isCausal) {
    constexpr std::int64_t mostKeys = 4096;
    const auto hasRows = [](const at::Tensor& tensor) {
        return tensor.dim() == 4 && tensor.stride(3) == 1 && tensor.stride(2) >= tensor.size(3);
    };
    return hasRows(query) && hasRows(key) && hasRows(value) &&
           key.sizes().slice(0, 3) == value.sizes().slice(0, 3) && key.size(0) == query.size(0) &&
           query.size(1) % key.size(1) == 0 && key.size(3) == query.size(3) && key.size(2) <= mostKeys &&
           (!isCausal || key.size(2) == query.size(2));
}

} // namespace

at::Tensor attendInOneDnn(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                          const at::Tensor& mask, bool isCausal, double scale) try {
    if (!fitsTiles(query, key, value, isCausal) ||
        (mask.defined() && (isCausal || mask.size(-1) != key.size(2)))) {
        return {};
    }
    const std::int64_t heads = query.size(1);
    const std::int64_t length = query.size(2);
    const at::Tensor result =
        query.stride(1) < query.stride(2)
            ? at::empty({query.size(0), length, heads, value.size(3)}, at::kFloat).transpose(1, 2)
            : at::empty({query.size(0), heads, length, value.size(3)}, at::kFloat);
    at::Tensor added;
    if (mask.defined()) {
        added = mask.is_floating_point() ? mask : at::zeros({}, at::kFloat).where(mask, -HUGE_VAL);
        added = added.contiguous().expand({query.size(0), heads, length, key.size(2)});
    }
    const std::int64_t step =
        isCausal && length <= 512 ? 64 : 256; // Short tiles skip more of what is hidden.
    std::vector<std::shared_ptr<const std::pair<Tile, at::Tensor>>> tiles;
    for (std::int64_t first = 0; first < length; first += step) {
        const std::int64_t queries = std::min(step, length - first);
        const std::int64_t maskRows = isCausal               ? queries
                                      : !added.defined()     ? 0
                                      : added.stride(2) == 0 ? 1
                                                             : queries;
        tiles.push_back(tileOf({queries,
                                isCausal ? first + queries : key.size(2),
                                query.size(3),
                                value.size(3),
                                {query.stride(2), key.stride(2), value.stride(2), result.stride(2)},
                                maskRows,
                                static_cast<float>(scale)},
                               isCausal));
    }
    std::atomic<bool> holds = true;
    const std::int64_t count = std::ssize(tiles);
    at::parallel_for(0, query.size(0) * heads * count, 1, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t task = begin; task < end && holds; ++task) {
            const std::int64_t row = task % count * step;
            const auto start = [&](const at::Tensor& tensor, std::int64_t from) {
                const std::int64_t head = task / count % heads / (heads / tensor.size(1));
                return tensor.const_data_ptr<float>() + (task / count / heads * tensor.stride(0)) +
                       (head * tensor.stride(1)) + (from * tensor.stride(2));
            };
            const auto& [tile, later] = *tiles[static_cast<std::size_t>(task % count)];
            if (!tile.run({start(query, row), start(key, 0), start(value, 0), start(result, row),
                           isCausal          ? later.const_data_ptr<float>()
                           : added.defined() ? start(added, row)
                                             : nullptr})) {
                holds = false;
            }
        }
    });
    return holds && std::isfinite(result.sum().item<float>()) ? result : at::Tensor();
} catch (const dnnl::error&) {
    return {};
}

} // namespace fusescope

#else

at::Tensor fusescope::attendInOneDnn(const at::Tensor& /*query*/, const at::Tensor& /*key*/,
                                     const at::Tensor& /*value*/, const at::Tensor& /*mask*/,
                                     bool /*isCausal*/, double /*scale*/) {
    return {};
}

#endif
