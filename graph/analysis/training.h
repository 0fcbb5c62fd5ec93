// The memory of a pass under autograd, from the real lifetimes of its storages.
#pragma once

#include "graph/core/graph.h"

#include <array>

namespace fusescope {

constexpr auto useNames = std::to_array<std::string_view>(
    {"temporaries", "parameters", "gradients", "optimizer state", "saved activations"});
inline std::string_view useName(Use use) {
    return useNames.at(static_cast<std::size_t>(use));
}
using BytesByUse = std::array<double, useNames.size()>;
/// From the bottom of a stack to its top.
constexpr std::array usesInOrder{Use::Parameter, Use::OptimizerState, Use::Gradient, Use::Saved,
                                 Use::Temporary};

/// Bytes by position among the ops, made of spans that may overlap.
class Timeline {
public:
    explicit Timeline(std::size_t size) : steps_(size + 1) {}
    void add(std::size_t begin, std::size_t end, double bytes);
    [[nodiscard]] std::vector<double> totals() const;

private:
    std::vector<double> steps_;
};

struct TrainingMemory {
    struct Block : Lifetime {
        NodeId tensor; ///< The first on it. No id if it stayed inside an op, or no op read it.
        NodeId maker;  ///< No id if it was there before.
        bool isInput = false;
        std::vector<StorageSize> sizes; ///< Empty unless it was resized.

        /// Adds what it holds from op to op, but never more than `most`.
        void addTo(Timeline& timeline, std::uint64_t most = std::numeric_limits<std::uint64_t>::max()) const;
        /// While an op runs, by its position.
        [[nodiscard]] std::uint64_t bytesAt(std::size_t position) const;
        [[nodiscard]] std::uint64_t firstBytes() const { return sizes.empty() ? bytes : sizes.front().bytes; }
    };

    /// Whether the recording has lifetimes, and autograd saved something or ran.
    static bool appliesTo(const Graph& graph);
    explicit TrainingMemory(const Graph& graph);

    /// While an op runs, by its position.
    [[nodiscard]] BytesByUse at(std::size_t position) const;

    std::vector<Block> blocks; ///< By storage.
    std::array<std::vector<double>, useNames.size()> byUse;
    std::vector<double> total;
    std::size_t peak = 0;            ///< A position.
    std::vector<std::size_t> atPeak; ///< Blocks, the largest first.
    double saved = 0;                ///< Over the whole recording, each storage once.
    std::vector<double> savedIn;     ///< By op and layer, what it was the first to save.
    std::vector<BytesByUse>
        peakShare; ///< By layer, what is its at the peak. Place 0 of `layerPlaces` is for none.
    std::vector<std::uint32_t> layerPlaces;

    [[nodiscard]] const BytesByUse& atPeakIn(NodeId layer) const {
        return peakShare[layerPlaces[layer.index()]];
    }

private:
    void identifyBlocks(const Graph& graph);
    void shareAmongLayers(const Graph& graph);
};

} // namespace fusescope
