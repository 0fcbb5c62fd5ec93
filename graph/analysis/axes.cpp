#include "graph/analysis/axes.h"

#include "graph/core/error.h"
#include "graph/core/text.h"

#include <algorithm>
#include <format>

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
        throw UsageError(std::format("Cannot read --dims {}.", text),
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
                             : std::format("--dims names '{}', which is not an input.", dims.input),
                         std::format("The inputs are: {}.", join(names, ", ")));
    }
    return inputs[index];
}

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
            throw UsageError(std::format("--dims {} names more axes than '{}' has: it is {}.", line,
                                         input.name, shapeText(shape)),
                             "Give at most one name for each axis.");
        }
        auto gap = std::ranges::find(axes, "...");
        gap = gap == axes.end() ? gap : axes.erase(gap);
        axes.insert(gap, shape.size() - axes.size(), "");
        std::ranges::replace(axes, "_", "");
        for (std::size_t axis = 0; axis < axes.size(); ++axis) {
            const std::string place = std::format("axis {} of '{}'", axis, input.name);
            const auto& [size, where] = bound.try_emplace(axes[axis], shape[axis], place).first->second;
            if (!axes[axis].empty() && size != shape[axis]) {
                throw UsageError(std::format("'{}' is {} at {}, and {} at {}.", axes[axis], size, where,
                                             shape[axis], place),
                                 "Give axes of different sizes different names.");
            }
        }
        result[input.tensor] = std::move(axes);
    }
    return result;
}

AxisNames recordedAxisNames(const Graph& graph) {
    try {
        return nameAxes(graph, graph.fact(dimsFact));
    } catch (const UsageError&) {
        return {};
    }
}

} // namespace fusescope
