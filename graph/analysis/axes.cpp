#include "graph/analysis/axes.h"

#include "graph/analysis/axis_rules.h"
#include "graph/core/error.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {
namespace {

struct Dims {
    std::string input;
    std::vector<std::string> axes;
};

Dims parse(std::string_view text) {
    const std::size_t equals = text.find('=');
    const bool named = equals != std::string_view::npos;
    Dims dims{std::string(trimmed(text.substr(0, named ? equals : 0))),
              split(text.substr(named ? equals + 1 : 0), ',')};
    if (dims.axes.empty() || std::ranges::count(dims.axes, "") > 0 ||
        std::ranges::count(dims.axes, "...") > 1 || text.find('\n') != std::string_view::npos) {
        throw UsageError(fmt::format("Cannot read --dims {}.", text),
                         "Write a name for each axis, with _ for none, as in --dims batch,_,height,width.");
    }
    return dims;
}

const Terminal& inputFor(const Graph& graph, const Dims& dims, std::size_t& next) {
    const std::vector<Terminal>& inputs = graph.info().inputs;
    const std::size_t index =
        dims.input.empty() ? next++
                           : static_cast<std::size_t>(std::ranges::find(inputs, dims.input, &Terminal::name) -
                                                      inputs.begin());
    if (index >= inputs.size()) {
        std::vector<std::string> names(inputs.size());
        std::ranges::transform(inputs, names.begin(), &Terminal::name);
        throw UsageError(dims.input.empty()
                             ? "There are more --dims than inputs."
                             : fmt::format("--dims names '{}', which is not an input.", dims.input),
                         fmt::format("The inputs are: {}.", join(names, ", ")));
    }
    return inputs[index];
}

/// Takes the inputs' axes through every op.
class Follower {
public:
    Follower(const Graph& graph, const AxisNames& given, bool namesGrowth)
        : graph_(graph), starts_(graph.size(), unset) {
        for (const auto& [input, names] : given) {
            AxisList axes;
            for (std::size_t axis = 0; axis < names.size(); ++axis) {
                axes.push_back(
                    names[axis].empty() ? Axis() : terms_.named(names[axis], graph.type(input).shape[axis]));
            }
            put(input, axes);
        }
        const AxisFlow flow{graph, terms_, [this](NodeId tensor) { return axesOf(tensor); },
                            [this](NodeId op, Axis a, Axis b) { noteClash(op, a, b); }, namesGrowth};
        for (const NodeId op : graph.ops()) {
            const std::vector<AxisList> results = axesAfter(flow, op);
            for (std::size_t i = 0; i < graph.op(op).resultCount; ++i) {
                if (const NodeId result(graph.op(op).firstResult.index() + i);
                    starts_[result.index()] == unset) {
                    put(result, i < results.size() ? results[i] : AxisList());
                }
            }
        }
    }

    std::vector<std::string> namesOf(NodeId id) {
        if (graph_.isTensor(id) && graph_.isOutput(id) && graph_.tensor(id).origin == Origin::Alias) {
            axesOf(id);
        }
        std::vector<std::string> names;
        for (const Axis axis : starts_[id.index()] == unset ? AxisList() : axesOf(id)) {
            names.push_back(terms_.label(axis));
        }
        return std::ranges::all_of(names, &std::string::empty) ? std::vector<std::string>() : names;
    }

    std::vector<Axes::Clash> clashes;

private:
    static constexpr std::size_t unset = std::numeric_limits<std::size_t>::max();

    /// An axis that a rule did not give, or gave with another size, is a new one.
    void put(NodeId tensor, const AxisList& axes) {
        const Shape& shape = graph_.type(tensor).shape;
        starts_[tensor.index()] = all_.size();
        for (std::size_t i = 0; i < shape.size(); ++i) {
            const bool fits = axes.size() == shape.size() && axes[i] && terms_.size(axes[i]) == shape[i];
            all_.push_back(fits ? axes[i] : terms_.fresh(shape[i]));
        }
    }

    /// The model's own tensors get new axes at each use, so that sharing one joins nothing.
    AxisList axesOf(NodeId tensor) {
        const Shape& shape = graph_.type(tensor).shape;
        const Tensor& own = graph_.tensor(tensor);
        if (starts_[tensor.index()] == unset &&
            (own.origin == Origin::Alias || own.origin == Origin::Input)) {
            const Edges sources = graph_.edgesInto(tensor);
            const NodeId source = sources.empty() ? NodeId() : sources.front().from;
            const bool isSame = source && graph_.isTensor(source) && graph_.tensor(source).type == own.type &&
                                starts_[source.index()] != unset;
            put(tensor, isSame ? axesOf(source) : AxisList());
        }
        AxisList axes(shape.size());
        for (std::size_t i = 0; i < shape.size(); ++i) {
            axes[i] =
                starts_[tensor.index()] == unset ? terms_.fresh(shape[i]) : all_[starts_[tensor.index()] + i];
        }
        return axes;
    }

    void noteClash(NodeId op, Axis a, Axis b) {
        if (clashes.empty() || clashes.back().op != op) {
            clashes.push_back({op, fmt::format("{} pairs the axis {}={} with {}={}. If that is not meant, it "
                                               "lacks an unsqueeze or a transpose.",
                                               mention(graph_, op), terms_.label(a), terms_.size(a),
                                               terms_.label(b), terms_.size(b))});
        }
    }

    const Graph& graph_;
    AxisTerms terms_;
    std::vector<std::size_t> starts_; ///< By tensor, where its axes begin in all_.
    AxisList all_;
};

} // namespace

void checkDimsSyntax(const std::string& dims) {
    parse(dims);
}

AxisNames nameAxes(const Graph& graph, std::string_view dims) {
    AxisNames result;
    std::map<std::string, std::pair<std::int64_t, std::string>> bound;
    std::size_t next = 0;
    for (const std::string& line : split(dims, '\n')) {
        Dims parsed = parse(line);
        const Terminal& input = inputFor(graph, parsed, next);
        const Shape& shape = graph.type(input.tensor).shape;
        std::vector<std::string>& axes = parsed.axes;
        if (axes.size() - static_cast<std::size_t>(std::ranges::count(axes, "...")) > shape.size()) {
            throw UsageError(fmt::format("--dims {} names more axes than '{}' has: it is {}.", line,
                                         input.name, shapeText(shape)),
                             "Give at most one name for each axis.");
        }
        auto gap = std::ranges::find(axes, "...");
        gap = gap == axes.end() ? gap : axes.erase(gap);
        axes.insert(gap, shape.size() - axes.size(), "");
        std::ranges::replace(axes, "_", "");
        for (std::size_t axis = 0; axis < axes.size(); ++axis) {
            const std::string place = fmt::format("axis {} of '{}'", axis, input.name);
            const auto& [size, where] = bound.try_emplace(axes[axis], shape[axis], place).first->second;
            if (!axes[axis].empty() && size != shape[axis]) {
                throw UsageError(fmt::format("'{}' is {} at {}, and {} at {}.", axes[axis], size, where,
                                             shape[axis], place),
                                 "Give axes of different sizes different names.");
            }
        }
        result[input.tensor] = std::move(axes);
    }
    return result;
}

Axes::Axes(const Graph& graph, Wanted wanted) {
    AxisNames given;
    try {
        given = nameAxes(graph, graph.fact(dimsFact));
    } catch (const UsageError& error) {
        problem_ = graph.info().failure ? "" : "The axes have no names. " + error.cause();
    }
    follow(graph, given, wanted);
}

void Axes::follow(const Graph& graph, const AxisNames& given, Wanted wanted) {
    if (given.empty()) {
        return;
    }
    Follower follower(graph, given, wanted == Wanted::Growth);
    clashes_ = std::move(follower.clashes);
    if (wanted == Wanted::OnlyClashes) {
        return;
    }
    byNode_.resize(graph.size());
    std::map<std::vector<std::string>, std::uint32_t> known;
    for (const NodeId id : graph.ids()) {
        if (std::vector<std::string> names = follower.namesOf(id); !names.empty()) {
            const auto [entry, isNew] = known.try_emplace(names, names_.size());
            byNode_[id.index()] = entry->second;
            if (isNew) {
                names_.push_back(std::move(names));
            }
        }
    }
}

AxisNames Axes::seedsOf(const Graph& rewritten, const Renumbering<RecordedId>& recorded) const {
    AxisNames seeds;
    bool hasNew = false;
    for (const NodeId id : rewritten.ids()) {
        if (!rewritten.isTensor(id)) {
            continue;
        }
        const NodeId maker = rewritten.tensor(id).producer;
        const bool isSeed = !maker || (rewritten.op(maker).fusion && rewritten.op(maker).fusion->body);
        const RecordedId own = recorded[id];
        hasNew = hasNew || !own;
        if (own && isSeed && !of(own).empty() && of(own).size() == rewritten.type(id).shape.size()) {
            seeds[id] = of(own);
        }
    }
    return hasNew ? seeds : AxisNames();
}

Axes Axes::renumbered(const Graph& graph, const Renumbering<RecordedId>& recorded) const {
    const Axes rewritten(graph, byNode_.empty() ? AxisNames() : seedsOf(graph, recorded));
    Axes moved;
    moved.names_ = names_;
    std::ranges::copy(rewritten.names_, std::back_inserter(moved.names_));
    for (std::size_t index = 0; index < recorded.size() && !byNode_.empty(); ++index) {
        const RecordedId own = recorded[NodeId(index)];
        const std::size_t other = index < rewritten.byNode_.size() ? rewritten.byNode_[index] : 0;
        moved.byNode_.push_back(own ? byNode_[own.index()]
                                    : static_cast<std::uint32_t>(names_.size() + other));
        if (const auto clash = std::ranges::lower_bound(clashes_, own, {}, &Clash::op);
            clash != clashes_.end() && clash->op == own) {
            moved.clashes_.push_back({NodeId(index), clash->text});
        }
    }
    return moved;
}

const std::vector<std::string>& Axes::of(NodeId tensor) const {
    return names_[tensor.index() < byNode_.size() ? byNode_[tensor.index()] : 0];
}

bool Axes::hasNames(const Graph& graph, NodeId tensor) const {
    return !of(tensor).empty() && of(tensor).size() == graph.type(tensor).shape.size();
}

std::string Axes::joinedText(const Graph& graph, NodeId tensor, const char* between, bool withSizes) const {
    const Shape& shape = graph.type(tensor).shape;
    if (!hasNames(graph, tensor)) {
        return fusescope::shapeText(shape);
    }
    std::vector<std::string> parts = of(tensor);
    for (std::size_t axis = 0; axis < parts.size(); ++axis) {
        if (parts[axis].empty() || withSizes) {
            parts[axis] += (parts[axis].empty() ? "" : "=") + fusescope::shapeText({shape[axis]});
        }
    }
    return join(parts, between);
}

std::string Axes::shapeText(const Graph& graph, NodeId tensor) const {
    const std::string text = joinedText(graph, tensor, ", ", true);
    return hasNames(graph, tensor) ? "[" + text + "]" : text;
}

std::string Axes::briefText(const Graph& graph, NodeId tensor, bool withSizes) const {
    return joinedText(graph, tensor, withSizes ? " × " : "×", withSizes);
}

std::string Axes::typeText(const Graph& graph, NodeId tensor) const {
    const TensorType& type = graph.type(tensor);
    return of(tensor).empty() ? fusescope::typeText(type)
                              : type.dtype + " " + shapeText(graph, tensor) +
                                    (type.layout == "strided" ? "" : " " + type.layout);
}

} // namespace fusescope
