// What is visible of a graph: a tree of boxes, and the links between its leaves.
#pragma once

#include "graph/core/graph.h"

#include "graph/analysis/phases.h"
#include "graph/analysis/regions.h"
#include <array>
#include <memory>
#include <set>
#include <span>
#include <unordered_map>

namespace fusescope {

using BoxId = Id<struct BoxTag>;

/// Names a layer call in a way that survives a rewrite, or recording again.
using LayerKey = std::pair<std::string, std::uint32_t>;
LayerKey keyOf(const Graph& graph, NodeId layer);

struct Style;

class Axes;
enum class Change : std::uint8_t;

enum class ColourBy : std::uint8_t { Category, Time, Flops, Bytes, Params, Dtype, Saved, Gradient };
constexpr auto colourByNames = std::to_array<std::string_view>(
    {"category", "time", "flops", "bytes", "params", "dtype", "saved", "gradient"});

/// Amounts for some ops, to colour by.
struct Heat {
    enum class Kind : std::uint8_t { SavedBytes, GradientNorm, Error };

    Kind kind = Kind::SavedBytes;
    std::vector<std::pair<NodeId, double>>
        amounts;    ///< A negative one is for a parameter that got no gradient.
    NodeId parting; ///< Of errors, the op at which the values part.
};

/// What the recording knows of the ops that are drawn, and their graph does not.
struct Annotations {
    /// A graph break.
    struct Cut {
        NodeId op; ///< The last before it, if any is.
        std::string source;
        std::string story;
    };

    std::vector<Cut> cuts;
    std::map<NodeId, std::string> alerts;
    NodeId nan;                         ///< The op that made the first NaN.
    std::vector<std::uint32_t> kernels; ///< By layer, or empty.
};

/// A page to fit, in points.
struct Paper {
    double width = 0;
    double height = 0;
    bool turnsFreely = false; ///< Otherwise it is turned only if the picture cannot be read on it as it is.

    bool operator==(const Paper&) const = default;
};

struct ViewOptions {
    static constexpr std::uint32_t allDepths = std::numeric_limits<std::uint32_t>::max();

    /// 0 shows the model as one box, 1 its children. Unset, `chosen` says what is open, and bookkeeping is
    /// put on cards.
    std::optional<std::uint32_t> depth;
    std::map<LayerKey, bool> opened;      ///< Layers and cards that are open, or closed, whatever else says.
    std::map<LayerKey, bool> openedWhole; ///< Likewise for all the layers inside them, unless `opened` says.
    std::optional<std::string> only;      ///< Show just one call of the layer with this path.
    std::uint32_t call = 0;               ///< Which, counted from 0.
    bool isThisOneCall = true; ///< Otherwise the picture serves for its like too: it goes by its class, and
                               ///< tensors have no indices.
    bool opensCards = false;   ///< Those of ops, unless `opened` says.
    bool fold = true;          ///< Draw identical neighbours once.
    bool hideViews = false;
    bool tensorNodes = false;              ///< Draw every tensor and parameter as a box.
    bool sideways = false;                 ///< Left to right.
    bool hideParams = false;               ///< Leave the rows of parameters out of the ops' boxes.
    std::vector<std::string> openPatterns; ///< Of paths, classes, or the titles of cards.
    std::vector<std::string> closePatterns;
    std::optional<std::set<LayerKey>> chosen; ///< The layers that the first picture opens.
    std::size_t mostSiblings = 0; ///< If one of those has more, runs of them go onto cards. 0 for no limit.
    std::optional<Paper> paper;
    bool isSpare = false; ///< Views and parameters are hidden to fit the paper, and the page says so.
    std::shared_ptr<const Style> style;
    ColourBy colourBy = ColourBy::Category;
    std::shared_ptr<const Axes> axes;
    std::shared_ptr<const std::map<NodeId, std::string>>
        remarks;                                        ///< By op, a row under its name. It may be null.
    std::shared_ptr<const std::vector<Change>> changes; ///< By op, for one side of a diff.
    std::shared_ptr<const Heat> heat;
    std::shared_ptr<const Annotations> annotations;
    Phases phases = Phases::Forward; ///< Of a training step.
    /// By node, its id in the JSON export, or no id. Null if every node has its own id there.
    std::shared_ptr<const std::vector<RecordedId>> exportedIds;

    /// Opens a layer, and those around it or around any other node.
    void openAround(const Graph& graph, NodeId node);

    bool operator==(const ViewOptions&) const = default;
};

enum class BoxKind : std::uint8_t {
    Canvas, ///< Box 0, which holds everything and is not drawn.
    OpenLayer,
    Loop, ///< A frame around one copy of several siblings that repeat.
    OpenCard,
    Region, ///< A frame around the siblings that are in one region.
    ClosedLayer,
    ClosedCard,
    Op,
    Input,
    Output,
    Tensor,
    Param,
};

constexpr std::size_t categoryCount = static_cast<std::size_t>(Category::Other) + 1;

/// Siblings that are no layer, and open and close like one.
struct Card {
    enum class Kind : std::uint8_t { Side, Unused, Between, Terminals, Run };

    Kind kind = Kind::Side;
    LayerKey key;
    std::vector<NodeId> members; ///< Layers and ops, or tensors.
    std::string remark;
};

/// What is inside a closed layer, or a closed card of ops.
struct Contents {
    std::size_t ops = 0;
    double parameters = 0;
    /// Of all the box's copies together, if they share any or differ in theirs. Otherwise 0.
    double parametersInAll = 0;
    std::array<std::uint32_t, categoryCount> opsByCategory{};
    NodeId result; ///< The last tensor that it hands on. A card that hands on several has none.
};

struct Box {
    BoxKind kind = BoxKind::Canvas;
    NodeId node;
    NodeId outer; ///< For an op that is alone in its layers, the outermost of them.
    BoxId parent;
    std::vector<BoxId> children;
    std::uint32_t copies = 1; ///< How many identical neighbours it stands for.
    bool sideBySide = false;  ///< They do not feed each other.
    bool failed = false;
    bool varies = false; ///< It lets input-dependent data, or a decision on it, out of torch.
    std::unique_ptr<Contents> contents;
    std::unique_ptr<Card> card;
    std::string name; ///< Of an input, an output or a card. For a call or a loop, its part in generating.
    std::uint32_t mark = 0; ///< For a region's frame, its place among the marks.

    /// The name of the first call in generating, which reads the whole prompt.
    static constexpr const char* prefill = "prefill";

    [[nodiscard]] bool isFrame() const { return kind <= BoxKind::Region; }
    /// Whether it can be opened or closed.
    [[nodiscard]] bool opens() const {
        return card || kind == BoxKind::OpenLayer || kind == BoxKind::ClosedLayer;
    }
};

/// One tensor, or one dependence of another kind, on its way from one leaf to others.
struct Link {
    BoxId from;
    NodeId node; ///< The tensor; for the other kinds, the op that the edges start at.
    EdgeKind kind = EdgeKind::Data;
    std::vector<BoxId> to;
    std::size_t tensors = 1; ///< Many that go the same way are one link, which has the first as its node.
};

/// 0xRRGGBB.
using Colour = std::uint32_t;

/// Colours that stand for something other than categories: cost, dtypes, or changes.
struct Colouring {
    /// A share of a hue over the background.
    struct Tone {
        Colour hue = 0;
        float share = 0;
    };

    std::string title;
    std::vector<std::pair<std::string, Tone>> legend;
    std::vector<Tone> tones;              ///< By box. Empty if boxes have the colours of their categories.
    std::map<BoxId, std::string> figures; ///< What a box's tone stands for.
};

/// A region as it is drawn.
struct Mark {
    Region region;                ///< Without its ops.
    std::vector<std::size_t> ids; ///< Its own, and those of the regions in copies that are folded onto it.
    std::vector<BoxId> frames;    ///< One for each part of it that can be drawn in one piece.
    NodeId rest; ///< The closed or folded layer that has the rest of it, if it is not all in its frames.
    bool spansCopies = false; ///< Some of it is in another copy of a fold.
    bool isOutside = false;   ///< Some of it is outside the one layer that is shown.

    [[nodiscard]] bool isWhole() const { return !rest && !spansCopies && !isOutside; }
};

/// The regions in one copy of a closed layer.
struct Tally {
    std::array<std::size_t, 3> byState{};
    std::size_t estimates = 0; ///< That are proposed. `byState` leaves them out.
    std::vector<std::size_t> ids;
};

struct Marks {
    std::vector<Mark> all;
    std::size_t lowestId = 0;
    std::vector<std::uint32_t> byId; ///< From the lowest on: places among them, counted from 1.
    std::map<BoxId, Tally> inside;
    std::set<std::size_t> blockingLinks; ///< Between a blocked region and what is in its way.

    /// The mark that shows a region, or null.
    [[nodiscard]] const Mark* of(std::size_t id) const {
        const std::size_t index = id - lowestId;
        return index < byId.size() && byId[index] > 0 ? &all[byId[index] - 1] : nullptr;
    }
};

/// A tensor, an op that reads it, and its place among that op's tensors.
using OperandPlace = std::tuple<NodeId, NodeId, std::size_t>;

struct View {
    std::shared_ptr<const Graph> graph;
    ViewOptions options;
    NodeId only;            ///< The layer that `options.only` names.
    std::vector<Box> boxes; ///< A parent comes before its children.
    std::vector<Link> links;
    std::vector<BoxId> opBoxes;                    ///< By position.
    std::unordered_map<NodeId, BoxId> tensorBoxes; ///< Of those that do not go with the op that made them.
    Colouring colouring;
    std::map<BoxId, std::string> alerts; ///< The first NaN, and axes that clash.
    Marks marks;
    std::multimap<BoxId, std::size_t>
        cutsAfter; ///< By the box that they follow, their places among the annotations'.
    /// By closed layer, the fewest and the most kernels in one of its copies.
    std::map<BoxId, std::pair<std::uint32_t, std::uint32_t>> kernels;
    /// What a tensor's type or an op's settings read as, where they differ among the copies that it stands
    /// for.
    std::unordered_map<NodeId, std::string> ranges;
    /// What a layer, or the layers in a fused op, are called in all the copies that it stands for.
    std::unordered_map<NodeId, std::string> copyNames;
    /// Likewise for a tensor, where the copies read different ones.
    std::map<OperandPlace, std::string> operandNames;

    /// The box that shows a node, hides it inside, or shows the copy that it is folded onto. No id if it is
    /// left out.
    [[nodiscard]] BoxId boxOf(NodeId id) const;

    /// By which `options.opened` knows a box that opens.
    [[nodiscard]] LayerKey keyOf(BoxId id) const;

    /// The innermost open layer that is this frame or lies around it, or no id.
    [[nodiscard]] NodeId layerAt(BoxId frame) const;

    /// How many copies a box stands for, with those of the frames around it.
    [[nodiscard]] std::size_t copiesOf(BoxId id) const;

    [[nodiscard]] const Box& operator[](BoxId id) const { return boxes[id.index()]; }
    [[nodiscard]] auto ids() const {
        return std::views::iota(std::size_t{0}, boxes.size()) |
               std::views::transform([](std::size_t index) { return BoxId(index); });
    }
};

class LayerTree;

class Overlay;

/// Throws UsageError if `options.only` names no layer that ran. `cache` keeps, between views of one graph,
/// what does not depend on which layers are open.
View makeView(std::shared_ptr<const Graph> graph, const ViewOptions& options,
              std::shared_ptr<const LayerTree>* cache = nullptr, const Overlay* overlay = nullptr);

} // namespace fusescope
