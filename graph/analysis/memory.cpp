#include "graph/analysis/memory.h"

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
};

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
