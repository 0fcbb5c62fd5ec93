// What became of each op under torch.compile.
#pragma once

#include "graph/analysis/regions.h"
#include "graph/core/compilation.h"
#include "graph/core/graph.h"

#include <array>

namespace fusescope {

enum class Fate : std::uint8_t {
    InKernel,
    View,
    Removed,
    NoKernel,     ///< Inductor keeps it, and has other kernels do its work.
    Outside,      ///< It runs eagerly, in no graph.
    Untraced,     ///< The compiled model does not run it.
    OtherBackend, ///< Its graph went to a back end that is not Inductor.
    Failed,
    NotForward,
};
constexpr auto fateNames =
    std::to_array<std::string_view>({"kernel", "view", "removed", "no kernel", "outside", "untraced",
                                     "other back end", "failed", "not forward"});

/// A few words for a box, and a sentence.
std::pair<std::string_view, std::string_view> fateText(Fate fate);

/// How much of a fusion Inductor makes too.
enum class Coverage : std::uint8_t { Missed, Part, Same, Unknown };
constexpr auto coverageNames = std::to_array<std::string_view>({"missed", "part", "same", "unknown"});

constexpr auto coverageTexts =
    std::to_array<std::string_view>({"Inductor misses it", "Inductor does part of it",
                                     "Inductor does this too", "What Inductor does with it is not known"});

class Compiled {
public:
    /// One call of a kernel.
    struct Launch {
        std::size_t kernel = 0;
        std::span<const RecordedId> ops;
    };
    /// The ids of its regions start here, so that none is a candidate's.
    static constexpr std::size_t firstRegion = std::size_t{1} << 40U;

    /// For a recording that has a compilation.
    explicit Compiled(const Graph& graph);
    static std::optional<Compiled> of(const Graph& graph) {
        return graph.info().compilation ? std::optional<Compiled>(graph) : std::nullopt;
    }

    [[nodiscard]] Fate fateOf(NodeId op) const { return fates_[op.index()]; }
    /// Those that an op is in. The first is its home: a library's, or else the earliest.
    [[nodiscard]] std::vector<std::size_t> launchesOf(NodeId op) const;
    [[nodiscard]] const CompiledKernel& kernelOf(std::size_t launch) const {
        return facts.kernels[launches[launch].kernel];
    }
    /// How many launches have an op in this layer.
    [[nodiscard]] std::size_t kernelsIn(NodeId layer) const { return counts_[layer.index()]; }
    /// "add + layer_norm", or "7 ops".
    [[nodiscard]] std::string labelOf(std::span<const RecordedId> ops) const;
    /// Each launch with the ops that are at home in it, and each run of ops outside all graphs.
    [[nodiscard]] std::vector<Region> regions() const;
    [[nodiscard]] Coverage coverageOf(std::span<const RecordedId> ops) const;

    const Graph& recording;
    const Compilation& facts;
    std::vector<Launch> launches;

private:
    void decideFates();

    std::vector<std::pair<NodeId, std::size_t>> byOp_;
    std::vector<Fate> fates_;
    std::vector<std::uint32_t> counts_;
};

} // namespace fusescope
