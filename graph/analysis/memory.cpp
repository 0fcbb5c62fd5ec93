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
    return blocks;
}

} // namespace

MemoryUse::MemoryUse(const Graph& graph) : live(graph.ops().size() + 1) {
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

} // namespace fusescope
