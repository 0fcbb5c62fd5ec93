// Named dimensions: `--dims` names the axes of inputs, and the names follow the ops.
#pragma once

#include "graph/core/graph.h"
#include "graph/core/renumbering.h"

namespace fusescope {

/// By tensor, a name or an empty string for each axis.
using AxisNames = std::map<NodeId, std::vector<std::string>>;

/// The key of the fact that holds a recording's `--dims` values, one on each line.
constexpr const char* dimsFact = "dims";

/// Throws UsageError unless `dims` reads as "[NAME=]A,B,…".
void checkDimsSyntax(const std::string& dims);

/// Applies each line of `dims` to the input that it names, or to the next. Throws UsageError if one
/// does not fit its input, or a name would stand for two sizes.
AxisNames nameAxes(const Graph& graph, std::string_view dims);

/// The names of every tensor's axes.
class Axes {
public:
    /// An op that lines up two differently named axes, which is a bug that broadcasting hides.
    struct Clash {
        NodeId op;
        std::string text;
    };

    enum class Wanted : std::uint8_t {
        Names,
        OnlyClashes, ///< Spelling out every name takes as long as following the axes does.
        Growth,      ///< A name says only that the axis grows with it, and so outlasts a join and most cuts.
    };

    Axes() = default;
    /// From the recording's own `--dims`. None if they do not fit it, and problem() says why.
    explicit Axes(const Graph& graph, Wanted wanted = Wanted::Names);

    Axes(const Graph& graph, const AxisNames& given, Wanted wanted = Wanted::Names) {
        follow(graph, given, wanted);
    }

    /// For a rewritten graph, given the recording's node for each of its own. The names are followed on to
    /// the tensors that the recording lacks.
    [[nodiscard]] Axes renumbered(const Graph& graph, const Renumbering<RecordedId>& recorded) const;

    /// A name or an empty string for each axis. Empty if no axis has a name.
    [[nodiscard]] const std::vector<std::string>& of(NodeId tensor) const;
    [[nodiscard]] bool hasNames(const Graph& graph, NodeId tensor) const;
    /// "[batch=2, seq=16, 768]", or "2×16×768" if no axis has a name.
    [[nodiscard]] std::string shapeText(const Graph& graph, NodeId tensor) const;
    /// The same after the dtype, and before a layout that is not strided.
    [[nodiscard]] std::string typeText(const Graph& graph, NodeId tensor) const;
    /// "batch×seq×768", as a box has it, or "batch=2 × seq=16 × 768".
    [[nodiscard]] std::string briefText(const Graph& graph, NodeId tensor, bool withSizes = false) const;
    [[nodiscard]] const std::vector<Clash>& clashes() const { return clashes_; }
    [[nodiscard]] const std::string& problem() const { return problem_; }

private:
    /// The names of the inputs, and of the results of fused ops for which no rule says how axes pass.
    [[nodiscard]] AxisNames seedsOf(const Graph& rewritten, const Renumbering<RecordedId>& recorded) const;
    void follow(const Graph& graph, const AxisNames& given, Wanted wanted);
    [[nodiscard]] std::string joinedText(const Graph& graph, NodeId tensor, const char* between,
                                         bool withSizes) const;

    std::vector<std::uint32_t> byNode_;
    std::vector<std::vector<std::string>> names_{1};
    std::vector<Clash> clashes_;
    std::string problem_;
};

} // namespace fusescope
