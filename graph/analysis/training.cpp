#include "graph/analysis/training.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/cost.h"

#include <algorithm>
#include <numeric>

namespace fusescope {

void Timeline::add(std::size_t begin, std::size_t end, double bytes) {
    if (end = std::min(end, steps_.size() - 1); begin < end) {
        steps_[begin] += bytes;
        steps_[end] -= bytes;
    }
}

std::vector<double> Timeline::totals() const {
    std::vector<double> sums(steps_.size() - 1);
    std::partial_sum(steps_.begin(), steps_.end() - 1, sums.begin());
    return sums;
}

void TrainingMemory::Block::addTo(Timeline& timeline, std::uint64_t most) const {
    StorageSize size{begin, bytes};
    for (const StorageSize& next : sizes) {
        timeline.add(size.from, std::min(next.from, end), static_cast<double>(std::min(size.bytes, most)));
        size = next;
    }
    timeline.add(size.from, end, static_cast<double>(std::min(size.bytes, most)));
}

std::uint64_t TrainingMemory::Block::bytesAt(std::size_t position) const {
    std::uint64_t held = bytes;
    for (const StorageSize& size : sizes) {
        held = size.from <= position ? size.bytes : held;
    }
    return begin <= position && position < end ? held : 0;
}

bool TrainingMemory::appliesTo(const Graph& graph) {
    const auto& lifetimes = graph.info().lifetimes;
    return lifetimes && !graph.ops().empty() &&
           (graph.isTrainingStep() ||
            std::ranges::count(lifetimes->storages, Use::Saved, &Lifetime::use) > 0);
}

TrainingMemory::TrainingMemory(const Graph& graph) : total(graph.ops().size()), savedIn(graph.size()) {
    identifyBlocks(graph);
    std::vector timelines(useNames.size(), Timeline(total.size()));
    for (const Block& block : blocks) {
        block.addTo(timelines[static_cast<std::size_t>(block.use)]);
        if (block.use == Use::Saved) {
            saved += static_cast<double>(block.bytes);
            for (NodeId id = block.saver; id; id = graph.parent(id)) {
                savedIn[id.index()] += static_cast<double>(block.bytes);
            }
        }
    }
    for (const auto& [position, bytes] : graph.info().lifetimes->scratch) {
        timelines[static_cast<std::size_t>(Use::Temporary)].add(position, position + std::size_t{1},
                                                                static_cast<double>(bytes));
    }
    for (std::size_t use = 0; use < byUse.size(); ++use) {
        byUse.at(use) = timelines[use].totals();
        std::ranges::transform(total, byUse.at(use), total.begin(), std::plus());
    }
    peak = static_cast<std::size_t>(std::ranges::max_element(total) - total.begin());
    for (std::size_t index = 0; index < blocks.size(); ++index) {
        if (blocks[index].bytesAt(peak) > 0) {
            atPeak.push_back(index);
        }
    }
    std::ranges::stable_sort(atPeak, std::greater(),
                             [&](std::size_t index) { return blocks[index].bytesAt(peak); });
    shareAmongLayers(graph);
}

/// What a backward op reads of the forward pass was saved, whether or not the recorder was told so.
void TrainingMemory::identifyBlocks(const Graph& graph) {
    const bool countsMeta = runsOnMeta(graph);
    const Lifetimes& lifetimes = *graph.info().lifetimes;
    blocks.reserve(lifetimes.storages.size());
    for (const Lifetime& life : lifetimes.storages) {
        const auto resized = lifetimes.sizes.find(blocks.size());
        blocks.push_back({life, {}, life.predatesPass ? NodeId() : graph.ops()[life.begin]});
        if (life.isMeta && !countsMeta) {
            blocks.back().bytes = 0;
        } else if (resized != lifetimes.sizes.end()) {
            blocks.back().sizes = resized->second;
        }
    }
    const auto blockOf = [&](NodeId tensor) {
        const std::size_t index = graph.tensor(tensor).storage.index();
        return index < blocks.size() ? &blocks[index] : nullptr;
    };
    for (const NodeId id : graph.ids()) {
        if (Block* block = graph.isTensor(id) ? blockOf(id) : nullptr) {
            block->tensor = block->tensor ? block->tensor : id;
            block->isInput = block->isInput || graph.tensor(id).origin == Origin::Input;
        }
        if (!graph.isOp(id) || !graph.op(id).forward) {
            continue;
        }
        const NodeId saver = graph.op(id).forward;
        graph.op(id).forEachOperand([&](NodeId operand) {
            Block* block = readsValuesOf(graph, id, operand) ? blockOf(operand) : nullptr;
            const bool isForward =
                block != nullptr &&
                (block->maker ? graph.op(block->maker).phase == Phase::Forward && block->maker <= saver
                              : block->tensor < saver);
            if (isForward && (block->use == Use::Temporary || block->use == Use::Saved)) {
                block->use = Use::Saved;
                block->saver = std::min(block->saver, saver);
            }
        });
    }
    for (Block& block : blocks) { // Constants that the model holds count with its parameters.
        const auto readers = block.tensor ? graph.edgesFrom(block.tensor) : Edges();
        const bool isSeed = !readers.empty() && graph.isOp(readers.front().to) &&
                            graph.op(readers.front().to).phase == Phase::Backward;
        if (block.use == Use::Temporary && block.predatesPass && !block.isInput && !isSeed) {
            block.use = Use::Parameter;
        }
    }
}

void TrainingMemory::shareAmongLayers(const Graph& graph) {
    peakShare.resize(1);
    layerPlaces.resize(graph.size());
    for (const std::size_t index : atPeak) {
        const Block& block = blocks[index];
        const NodeId owner = block.saver ? block.saver : block.maker ? block.maker : block.tensor;
        for (NodeId layer = owner ? graph.parent(owner) : owner; layer; layer = graph.parent(layer)) {
            if (layerPlaces[layer.index()] == 0) {
                layerPlaces[layer.index()] = static_cast<std::uint32_t>(peakShare.size());
                peakShare.emplace_back();
            }
            peakShare[layerPlaces[layer.index()]].at(static_cast<std::size_t>(block.use)) +=
                static_cast<double>(block.bytesAt(peak));
        }
    }
}

BytesByUse TrainingMemory::at(std::size_t position) const {
    BytesByUse bytes{};
    std::ranges::transform(byUse, bytes.begin(),
                           [&](const std::vector<double>& each) { return each[position]; });
    return bytes;
}

} // namespace fusescope
