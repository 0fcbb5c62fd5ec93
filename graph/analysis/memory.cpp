#include "graph/analysis/memory.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/cost.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace fusescope {
namespace {

struct Block {
    NodeId tensor;
    double bytes = 0;
    std::size_t first = 0; ///< Positions among the ops.
    std::size_t last = 0;
    std::vector<std::pair<std::size_t, double>>
        growths; ///< Where `out=` or `resize_` added bytes, and how many.
};

/// An op that changes a tensor may have made its storage larger.
void growFor(Block& block, const Graph& graph, NodeId tensor, std::size_t position) {
    const NodeId op = graph.tensor(tensor).producer;
    const TensorType& type = graph.type(tensor);
    const double bytes = distinctBytes(type);
    if (bytes <= block.bytes || !op || (!writes(graph, op) && !graph.is(op, OpKind::Resize))) {
        return;
    }
    double span = 1; // The windows of `unfold` overlap, and show more entries than there are.
    for (std::size_t axis = 0; axis < std::min(type.shape.size(), type.strides.size()); ++axis) {
        span += static_cast<double>(type.shape[axis] - 1) * static_cast<double>(type.strides[axis]);
    }
    const Tensor& first = graph.tensor(block.tensor);
    if (span >= elementCount(type.shape) &&
        (first.producer || first.origin == Origin::Input || first.origin == Origin::Literal)) {
        block.growths.emplace_back(position, bytes - block.bytes);
        block.bytes = bytes;
        block.tensor = tensor;
    }
}

std::vector<Block> blocksOf(const Graph& graph) {
    const std::size_t end = graph.ops().size() - 1;
    std::vector<Block> blocks;
    std::vector<std::uint32_t> blockOf(graph.size());
    std::unordered_map<StorageId, std::size_t> onStorage;
    std::size_t begun = 0;
    for (const NodeId id : graph.ids()) {
        if (graph.isOp(id)) {
            graph.op(id).forEachOperand([&](NodeId operand) {
                Block& block = blocks[blockOf[operand.index()]];
                block.last = std::max(block.last, begun);
            });
            ++begun;
        } else if (graph.isTensor(id)) {
            const Tensor& tensor = graph.tensor(id);
            const std::size_t index = tensor.storage
                                          ? onStorage.try_emplace(tensor.storage, blocks.size()).first->second
                                          : blocks.size();
            const bool isInput = tensor.origin == Origin::Input;
            if (index == blocks.size()) {
                const bool isActivation = isInput || tensor.origin == Origin::Literal ||
                                          (tensor.producer && !graph.op(tensor.producer).folded);
                const std::size_t first = isInput ? 0 : std::min(tensor.producer ? begun - 1 : begun, end);
                blocks.push_back({id, isActivation ? distinctBytes(graph.type(id)) : 0, first, first});
            } else {
                growFor(blocks[index], graph, id, std::max<std::size_t>(begun, 1) - 1);
            }
            blockOf[id.index()] = static_cast<std::uint32_t>(index);
            blocks[index].last = isInput || graph.isOutput(id) ? end : blocks[index].last;
        }
    }
    if (const auto& lifetimes = graph.info().lifetimes) {
        for (const auto& [storage, index] : onStorage) {
            if (storage.index() < lifetimes->storages.size()) {
                const std::size_t freed =
                    std::max<std::size_t>(lifetimes->storages[storage.index()].end, blocks[index].first + 1);
                blocks[index].last = std::min(blocks[index].last, freed - 1);
            }
        }
    }
    return blocks;
}

} // namespace

std::vector<std::size_t> highestOfEach(const std::vector<double>& series, std::size_t most) {
    std::vector<std::size_t> highest;
    for (std::size_t i = 0; i < series.size(); ++i) {
        if (i * std::min(series.size(), most) / series.size() == highest.size()) {
            highest.push_back(i);
        }
        highest.back() = series[i] > series[highest.back()] ? i : highest.back();
    }
    return highest;
}

MemoryUse::MemoryUse(const Graph& graph) : live(graph.ops().size() + 1) {
    if (TrainingMemory::appliesTo(graph)) {
        takeFrom(graph, training.emplace(graph));
        return;
    }
    std::vector<Block> blocks = graph.ops().empty() ? std::vector<Block>() : blocksOf(graph);
    for (const Block& block : blocks) {
        live[block.first] += block.bytes;
        live[block.last + 1] -= block.bytes;
        for (const auto& [position, bytes] : block.growths) {
            live[block.first] -= bytes;
            live[std::clamp(position, block.first, block.last)] += bytes;
        }
    }
    live.pop_back();
    if (live.empty()) {
        return;
    }
    std::partial_sum(live.begin(), live.end(), live.begin());
    const auto position = static_cast<std::size_t>(std::ranges::max_element(live) - live.begin());
    peak = live[position];
    peakOp = graph.ops()[position];
    std::erase_if(blocks, [&](const Block& block) {
        return block.bytes == 0 || block.first > position || block.last < position;
    });
    std::ranges::stable_sort(blocks, std::greater(), &Block::bytes);
    std::ranges::transform(blocks, std::back_inserter(atPeak), &Block::tensor);
}

void MemoryUse::takeFrom(const Graph& graph, const TrainingMemory& real) {
    const auto wasThere = [](const TrainingMemory::Block& block) {
        return block.predatesPass && !block.isInput;
    };
    Timeline state(real.total.size());
    for (const TrainingMemory::Block& block : real.blocks | std::views::filter(wasThere)) {
        state.add(block.begin, block.end, static_cast<double>(block.bytes));
    }
    live = state.totals();
    std::ranges::transform(real.total, live, live.begin(), std::minus());
    peak = std::ranges::max(live);
    peakOp = graph.ops()[real.peak];
    for (const std::size_t index : real.atPeak) {
        if (real.blocks[index].tensor && !wasThere(real.blocks[index])) {
            atPeak.push_back(real.blocks[index].tensor);
        }
    }
}

} // namespace fusescope
