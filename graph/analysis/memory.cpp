#include "graph/analysis/memory.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/batch.h"
#include "graph/analysis/cost.h"

#include <algorithm>
#include <utility>

namespace fusescope {
namespace {

struct Block {
    double bytes = 0;
    NodeId tensor;
    std::uint32_t first = 0; ///< Positions among the ops.
    std::uint32_t last = 0;
};

/// Where `out=` or `resize_` added bytes to a block.
struct Growth {
    std::size_t block = 0;
    std::uint32_t position = 0;
    double bytes = 0;
};

/// From its first entry to its last. The windows of `unfold` overlap, and show more entries than there are.
double spanOf(const TensorType& type) {
    double span = 1;
    for (std::size_t axis = 0; axis < std::min(type.shape.size(), type.strides.size()); ++axis) {
        span += static_cast<double>(type.shape[axis] - 1) * static_cast<double>(type.strides[axis]);
    }
    return span;
}

/// No more than lies between its ends.
double heldBytes(const TensorType& type) {
    const double entries = elementCount(type.shape);
    return type.strides.empty() || entries <= 0
               ? distinctBytes(type)
               : std::min(distinctBytes(type), byteCount(type) / entries * spanOf(type));
}

/// An op that changes a tensor may have made its storage larger. Returns by how much.
double growFor(Block& block, const Graph& graph, NodeId tensor) {
    const NodeId op = graph.tensor(tensor).producer;
    const TensorType& type = graph.type(tensor);
    const double bytes = distinctBytes(type);
    if (bytes <= block.bytes || !op || (!writes(graph, op) && !graph.is(op, OpKind::Resize))) {
        return 0;
    }
    const Tensor& first = graph.tensor(block.tensor);
    if (spanOf(type) >= elementCount(type.shape) &&
        (first.producer || first.origin == Origin::Input || first.origin == Origin::Literal)) {
        block.tensor = tensor;
        return bytes - std::exchange(block.bytes, bytes);
    }
    return 0;
}

template <class Visit>
void forEachTerminal(const Graph& graph, const Visit& visit) {
    for (const auto* terminals : {&graph.info().inputs, &graph.info().outputs}) {
        std::ranges::for_each(*terminals, visit, &Terminal::tensor);
    }
}

/// The block that a tensor begins, once `begun` ops have.
Block blockFor(const Graph& graph, NodeId id, std::uint32_t begun) {
    const Tensor& tensor = graph.tensor(id);
    const bool isInput = tensor.origin == Origin::Input;
    const bool isActivation =
        isInput || tensor.origin == Origin::Literal || (tensor.producer && !graph.op(tensor.producer).folded);
    const std::uint32_t first = isInput ? 0
                                        : std::min(tensor.producer ? begun - 1 : begun,
                                                   static_cast<std::uint32_t>(graph.ops().size() - 1));
    return {isInput        ? heldBytes(graph.type(id))
            : isActivation ? distinctBytes(graph.type(id))
                           : 0,
            id, first, first};
}

std::vector<Block> blocksOf(const Graph& graph, const std::vector<std::uint32_t>& ends,
                            std::vector<Growth>& growths) {
    std::vector<Block> blocks(1); // Block 0 stands for none.
    blocks.reserve(graph.size() - graph.ops().size() + 1);
    std::vector<std::uint32_t> blockOf; // By the number of a tensor.
    blockOf.reserve(blocks.capacity());
    ByStorage<std::uint32_t> onStorage(graph);
    std::uint32_t begun = 0;
    for (const NodeId id : graph.ids()) {
        if (graph.isOp(id)) {
            graph.op(id).forEachOperand([&](NodeId operand) {
                Block& block = blocks[blockOf[graph.numberOf(operand)]];
                block.last = std::max(block.last, begun);
            });
            ++begun;
        } else if (graph.isTensor(id)) {
            const Tensor& tensor = graph.tensor(id);
            std::uint32_t own = 0;
            std::uint32_t& index = tensor.storage ? onStorage[tensor.storage] : own;
            if (index == 0) {
                index = static_cast<std::uint32_t>(blocks.size());
                blocks.push_back(blockFor(graph, id, begun));
            } else if (tensor.origin == Origin::Input &&
                       graph.tensor(blocks[index].tensor).origin == Origin::Input) {
                if (const double bytes = heldBytes(graph.type(id)); bytes > blocks[index].bytes) {
                    blocks[index].bytes = bytes;
                    blocks[index].tensor = id;
                }
            } else if (const double added = growFor(blocks[index], graph, id); added > 0) {
                growths.push_back({index, std::max(begun, 1U) - 1, added});
            }
            blockOf.push_back(index);
        }
    }
    for (const bool countsMeta = runsOnMeta(graph); Block& block : blocks | std::views::drop(1)) {
        block.bytes = countsMeta || !graph.type(block.tensor).isMeta() ? block.bytes : 0;
    }
    std::size_t next = 0;
    forEachTerminal(graph, [&](NodeId tensor) {
        Block& block = blocks[blockOf[graph.numberOf(tensor)]];
        const std::uint32_t end = std::min(ends.at(next++), static_cast<std::uint32_t>(graph.ops().size()));
        block.last = std::max(block.last + 1, end) - 1;
    });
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

std::vector<std::uint32_t> endsOfTerminals(const Graph& graph) {
    const PassInfo& info = graph.info();
    std::vector<std::uint32_t> ends;
    forEachTerminal(graph, [&](NodeId tensor) {
        const std::size_t storage = graph.tensor(tensor).storage.index();
        const bool isWatched = info.lifetimes && storage < info.lifetimes->storages.size();
        ends.push_back(isWatched ? info.lifetimes->storages[storage].end : Lifetime::never);
    });
    return ends;
}

MemoryUse::MemoryUse(const Graph& graph, const std::vector<std::uint32_t>& ends) {
    if (TrainingMemory::appliesTo(graph)) {
        takeFrom(graph, training.emplace(graph));
        return;
    }
    std::vector<Growth> growths;
    std::vector<Block> blocks = graph.ops().empty() ? std::vector<Block>() : blocksOf(graph, ends, growths);
    Timeline timeline(graph.ops().size());
    for (const Block& block : blocks) {
        timeline.add(block.first, block.last + 1, block.bytes);
    }
    for (const Growth& growth : growths) { // Those bytes were not there at first.
        const Block& block = blocks[growth.block];
        timeline.add(block.first, std::clamp(growth.position, block.first, block.last),
                     -std::min(growth.bytes, block.bytes));
    }
    live = timeline.totals();
    if (live.empty()) {
        return;
    }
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
    const auto wasThere = [&](const TrainingMemory::Block& block) {
        return block.predatesPass && (!block.isInput || isReadInPart(graph, block.tensor));
    };
    Timeline state(real.total.size());
    for (const TrainingMemory::Block& block : real.blocks | std::views::filter(wasThere)) {
        block.addTo(state, block.firstBytes());
    }
    live = state.totals();
    std::ranges::transform(real.total, live, live.begin(), std::minus());
    peak = std::ranges::max(live);
    peakOp = graph.ops()[real.peak];
    for (const std::size_t index : real.atPeak) {
        const TrainingMemory::Block& block = real.blocks[index];
        if (block.tensor && (!wasThere(block) || block.bytesAt(real.peak) > block.firstBytes())) {
            atPeak.push_back(block.tensor);
        }
    }
}

} // namespace fusescope
