#include "graph/view/labels.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/view/copy_names.h"
#include "graph/view/links.h"
#include "graph/view/op_text.h"
#include "graph/view/ranges.h"
#include "graph/view/style.h"

#include <algorithm>
#include <cctype>
#include <fmt/format.h>

namespace fusescope {
namespace {

/// One line of at most 64 characters, cut in the middle, where names differ least.
std::string fitted(std::string_view raw) {
    constexpr std::size_t longest = 64;
    std::string text = printable(raw);
    std::ranges::replace(text, '\n', ' ');
    if (text.size() <= longest) {
        return text;
    }
    std::vector<std::size_t> starts;
    for (std::size_t position = 0; position < text.size(); nextCodePoint(text, position)) {
        starts.push_back(position);
    }
    return starts.size() <= longest ? text
                                    : text.substr(0, starts[longest / 2]) + "…" +
                                          text.substr(starts[starts.size() - (longest / 2) + 1]);
}

/// The path of the nearest layer that is drawn around the box.
std::string_view scopeOf(const View& view, const Box& box) {
    const NodeId layer = view.layerAt(box.parent);
    return layer ? view.graph->name(layer) : std::string_view();
}

/// "h.0" for one layer, and "h.0–11" for a fold of twelve.
std::string layerName(const View& view, const Box& box, NodeId layer) {
    const auto copies = view.copyNames.find(layer);
    return copies != view.copyNames.end() ? copies->second
                                          : relativePath(view.graph->name(layer), scopeOf(view, box));
}

/// For a tensor's own box, which goes by what any op reads there.
std::string tensorName(const View& view, const Box& box) {
    const auto copies = view.operandNames.lower_bound({box.node, NodeId(0), 0});
    return copies != view.operandNames.end() && std::get<0>(copies->first) == box.node
               ? copies->second
               : relativePath(view.graph->name(box.node), scopeOf(view, box));
}

/// True for `BatchNorm2d` around `batch_norm`, where the class adds nothing.
bool repeatsOpName(std::string_view type, std::string_view op) {
    const auto squeezed = [](std::string_view text) {
        std::string letters;
        for (const char c : text) {
            if (std::isalpha(static_cast<unsigned char>(c)) != 0) {
                letters += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
            }
        }
        return letters;
    };
    return squeezed(type).starts_with(squeezed(op.substr(0, op.find(' '))));
}

std::string opOwner(const View& view, const Box& box, std::string_view opName) {
    const Graph& graph = *view.graph;
    if (graph.op(box.node).fusion) {
        constexpr std::array<std::size_t, 1> alone{};
        const auto copies = view.copyNames.find(box.node);
        return copies != view.copyNames.end()
                   ? copies->second
                   : CopyNames(graph, view.layerAt(box.parent), alone).ofParts(box.node);
    }
    if (box.outer == box.node) {
        return {};
    }
    const NodeId layer = graph.parent(box.node);
    const std::string name = layerName(view, box, layer);
    std::string type = calleeText(graph, layer);
    if (name.empty()) {
        return type;
    }
    return !graph.layer(layer).method && repeatsOpName(type, opName) ? name : name + " · " + type;
}

/// A product's schema may call its weight `mat2` or `W`, and its bias `self`.
std::string argumentName(const Graph& graph, NodeId op, std::size_t position) {
    const Roles& roles = graph.meaning(op).roles;
    return position == roles.weight ? "weight"
           : position == roles.bias ? "bias"
                                    : graph.schema(op).arguments[position];
}

std::string rowName(const View& view, const Box& box, NodeId tensor, std::size_t place,
                    const std::string& argument) {
    const Graph& graph = *view.graph;
    if (graph.tensor(tensor).producer) {
        return "folded " + argument;
    }
    if (graph.name(tensor).empty()) {
        return graph.op(box.node).fusion && !argument.starts_with("input") ? argument : "constant";
    }
    const NodeId layer = graph.parent(box.node);
    const auto copies = view.operandNames.find({tensor, box.node, place});
    std::string name = copies != view.operandNames.end()
                           ? copies->second
                           : relativePath(graph.name(tensor), layer ? graph.name(layer) : "");
    constexpr std::string_view running = "running_";
    return name.starts_with(running) ? name.substr(running.size()) : name;
}

/// Neighbours of one shape share a row, as a batch norm's four do.
std::vector<Line> rowsOf(const View& view, const Box& box) {
    constexpr std::size_t mostRows = 6;
    constexpr std::size_t longestRow = 24;
    const Graph& graph = *view.graph;
    std::vector<Line> rows;
    const std::vector<Value>& arguments = graph.op(box.node).arguments;
    std::size_t next = 0;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        arguments[i].forEachTensor([&](NodeId operand) {
            const std::size_t place = next++;
            const NodeId tensor = throughHiddenViews(view, operand);
            if (!isShownAsRow(view, tensor)) {
                return;
            }
            Line row{rowName(view, box, tensor, place, argumentName(graph, box.node, i)),
                     typeLabel(view, tensor)};
            if (!rows.empty() && rows.back().right == row.right &&
                rows.back().left.size() + row.left.size() < longestRow) {
                rows.back().left += ", " + row.left;
            } else {
                rows.push_back(std::move(row));
            }
        });
    }
    if (const std::size_t count = rows.size(); count > mostRows) {
        rows.resize(mostRows);
        rows.back() = {fmt::format("and {} more", grouped(count - mostRows + 1)), ""};
    }
    return rows;
}

Label opLabel(const View& view, const Box& box) {
    const Graph& graph = *view.graph;
    const Op& op = graph.op(box.node);
    OpText text = describeOp(graph, box.node);
    if (const auto range = view.ranges.find(box.node); range != view.ranges.end()) {
        text.settings = range->second;
    }
    if (view.options.remarks && view.options.remarks->contains(box.node) && op.fusion && op.fusion->body) {
        text.settings = plural(op.fusion->parts.size(), "op"); // It has run, and is no estimate.
    }
    std::string result =
        op.resultCount > 0 && !view.options.tensorNodes ? typeLabel(view, op.firstResult) : "";
    if (op.resultCount > 1 && !result.empty()) {
        result += fmt::format(" +{}", op.resultCount - 1);
    }
    Label label{.look = isView(graph, box.node) ? Look::MinorOp : Look::Op,
                .category = graph.meaning(box.node).category,
                .title = {text.name, opOwner(view, box, text.name)},
                .details = {text.settings, result},
                .rows = view.options.hideParams ? std::vector<Line>() : rowsOf(view, box)};
    if (const auto& remarks = view.options.remarks; remarks && remarks->contains(box.node)) {
        label.rows.push_back({"runs", remarks->at(box.node)});
    }
    if (label.look == Look::MinorOp && !label.title.right.empty()) {
        const std::string owner = label.title.right == text.name ? "" : label.title.right;
        label.title = {std::string(trimmed(text.name + " " + text.settings)),
                       owner.empty() || result.empty() ? owner + result : owner + " · " + result};
        label.details = {};
    } else if (label.title.right.empty() && text.name.size() + text.settings.size() < 24) {
        label.title = {text.settings.empty() ? text.name : text.name + " " + text.settings, result};
        label.details = {};
    }
    if (box.varies) {
        label.warning = op.leak == Leak::Branch ? "branches on the input" : "data leaves torch";
    } else if (stopsEarly(graph, box.node)) {
        label.rows.push_back({"stopped: it only had to save", ""});
    } else if (op.outcome == Outcome::Threw) {
        label.warning = "raised an exception";
    } else if (graph.meaning(box.node).quirk == Quirk::FastPath) {
        label.rows.push_back({"--no-fast-path opens it", ""});
    }
    return label;
}

Label layerLabel(const View& view, const Box& box) {
    const Graph& graph = *view.graph;
    Label label{.look = box.contents ? Look::Layer : Look::Frame, .title = {box.name, ""}};
    if (box.node) {
        const std::string name = std::string(trimmed(box.name + " " + layerName(view, box, box.node)));
        const std::string type = calleeText(graph, box.node) +
                                 (graph.layer(box.node).via == Via::Inferred ? " (inferred)" : "") +
                                 (box.node == view.only && graph.parent(box.node) &&
                                          view.options.phases == Phases::Backward && graph.isTrainingStep()
                                      ? ", backward"
                                      : "");
        label.title = name.empty() || (!view.options.isThisOneCall && box.parent == BoxId(0))
                          ? Line{type, ""}
                          : Line{name, type};
    }
    if (const Contents* contents = box.contents.get()) {
        label.details.left = plural(contents->ops, "op");
        if (const auto kernels = view.kernels.find(BoxId(static_cast<std::size_t>(&box - view.boxes.data())));
            kernels != view.kernels.end()) {
            const auto [fewest, most] = kernels->second;
            label.details.left +=
                ", " + (fewest < most ? fmt::format("{}–", fewest) : "") + plural(most, "kernel");
        }
        if (contents->parametersInAll > 0) {
            label.details.left +=
                fmt::format(" each · {} params in all", countText(contents->parametersInAll));
        } else {
            label.details.left +=
                contents->parameters > 0 ? fmt::format(" · {} params", countText(contents->parameters)) : "";
            label.details.left += box.copies > 1 ? " each" : "";
        }
        label.details.right =
            contents->result && !view.options.tensorNodes ? typeLabel(view, contents->result) : "";
        label.warning = box.varies ? "the input's values leave torch" : "";
    }
    return label;
}

Label cardLabel(const View& view, const Box& box) {
    const Card& card = *box.card;
    Label label = layerLabel(view, box);
    if (box.isFrame()) {
        label.title.right = card.remark;
    } else if (card.kind == Card::Kind::Terminals) {
        label = {.look = Look::Terminal, .title = {box.name, plural(card.members.size(), "tensor")}};
    } else if (card.kind == Card::Kind::Unused) {
        label = {.look = Look::MinorOp, .title = {"unused", plural(box.contents->ops, "op")}};
    } else if (!card.remark.empty()) {
        label.details.left = card.remark;
    }
    // What a loop does between its calls always depends on their results.
    label.warning = card.kind == Card::Kind::Between ? "" : label.warning;
    return label;
}

Label regionLabel(const View& view, BoxId id) {
    const Mark& mark = view.marks.all[view[id].mark];
    std::vector<std::string> notes{mark.region.note};
    if (mark.frames.size() > 1) {
        notes.push_back(fmt::format("part {} of {}",
                                    std::ranges::lower_bound(mark.frames, id) - mark.frames.begin() + 1,
                                    mark.frames.size()));
    } else if (!mark.isWhole()) {
        const BoxId rest = mark.rest ? view.boxOf(mark.rest) : BoxId();
        BoxId around = id;
        while (around && around != rest) {
            around = view[around].parent;
        }
        notes.push_back(
            fitted("the rest is in " + (mark.isOutside    ? "another layer"
                                        : !rest || around ? "the next copy"
                                        : view[rest].card ? view[rest].name
                                                          : layerName(view, view[rest], mark.rest))));
    }
    std::erase(notes, "");
    return {.look = Look::Region,
            .title = {mark.region.label, ""},
            .count = mark.ids.size() < view.copiesOf(id)
                         ? fmt::format("in {} of {}", grouped(mark.ids.size()), grouped(view.copiesOf(id)))
                     : mark.ids.size() > 1 ? fmt::format("×{}", grouped(mark.ids.size()))
                                           : "",
            .note = join(notes, "\n")};
}

/// "4 fusions proposed", or "3 fused, 1 proposed, 1 blocked".
std::string tallyText(const Tally& tally) {
    const auto [proposed, fused, blocked] = tally.byState;
    std::vector<std::string> parts;
    for (const auto& [count, state] : {std::pair{fused, "fused"},
                                       {proposed, "proposed"},
                                       {tally.estimates, "estimated"},
                                       {blocked, "blocked"}}) {
        if (count > 0) {
            const bool isAll = count == tally.ids.size() && fused == 0;
            parts.push_back((isAll ? plural(count, "fusion") : grouped(count)) + " " + state);
        }
    }
    return join(parts, ", ");
}

Label bareLabel(const View& view, const Box& box) {
    const Graph& graph = *view.graph;
    switch (box.kind) {
    case BoxKind::Op:
        return opLabel(view, box);
    case BoxKind::OpenLayer:
    case BoxKind::ClosedLayer:
        return layerLabel(view, box);
    case BoxKind::OpenCard:
    case BoxKind::ClosedCard:
        return cardLabel(view, box);
    case BoxKind::Input:
    case BoxKind::Output: { // They stand side by side, so long ones take two lines.
        const std::string type = typeLabel(view, box.node, box.kind == BoxKind::Input);
        const bool isLong = box.name.size() + type.size() > 30;
        return {.look = Look::Terminal,
                .title = {box.name, isLong ? "" : type},
                .details = {isLong ? type : "", ""}};
    }
    case BoxKind::Tensor:
    case BoxKind::Param: {
        std::string name = tensorName(view, box);
        if (const Origin origin = graph.tensor(box.node).origin; name.empty()) {
            name = origin != Origin::Result ? originName(origin) : box.kind == BoxKind::Param ? "folded" : "";
        }
        return {.look = box.kind == BoxKind::Param ? Look::Param : Look::Tensor,
                .title = {name, typeLabel(view, box.node)}};
    }
    default:
        return {.look = Look::Frame,
                .title = {!box.name.empty() ? box.name
                          : box.sideBySide  ? "each"
                                            : "loop",
                          ""}};
    }
}

} // namespace

Label labelOf(const View& view, BoxId id) {
    const Box& box = view[id];
    Label label = box.kind == BoxKind::Region ? regionLabel(view, id) : bareLabel(view, box);
    if (const auto tally = view.marks.inside.find(id); tally != view.marks.inside.end()) {
        label.note = tallyText(tally->second) + (box.copies > 1 ? " in each" : "");
        label.isBlocked = tally->second.byState.back() == tally->second.ids.size();
    }
    label.otherFont = view.options.style && !view.options.style->font.empty();
    if (const auto own = appearanceOf(view, id).label) {
        std::vector<std::string> lines = split(*own, '\n');
        lines.resize(std::max<std::size_t>(lines.size(), 2));
        label.title = {lines[0], box.isFrame() ? lines[1] : ""};
        label.details = {lines[1], ""};
        label.rows.clear();
        for (const std::string& line : lines | std::views::drop(2)) {
            label.rows.push_back({line, ""});
        }
    }
    if (const auto figure = view.colouring.figures.find(id); figure != view.colouring.figures.end()) {
        label.figure = figure->second;
    }
    if (const auto alert = view.alerts.find(id); alert != view.alerts.end()) {
        label.warning = alert->second;
    }
    if (box.copies > 1) {
        const bool isBank = box.sideBySide && (box.kind == BoxKind::Op || box.kind == BoxKind::OpenLayer ||
                                               box.kind == BoxKind::ClosedLayer);
        label.count = fmt::format("×{}{}", grouped(box.copies), isBank ? " parallel" : "");
    }
    if (box.failed) {
        label.warning =
            std::string(view.graph->info().failure->isCutOff ? "the file ends" : "the pass failed") +
            (box.kind == BoxKind::Op ? " here" : " inside");
    }
    const auto fit = [](Line& line) {
        for (std::string* text : {&line.left, &line.right}) {
            if (!text->empty()) {
                *text = fitted(*text);
            }
        }
    };
    fit(label.title);
    fit(label.details);
    std::ranges::for_each(label.rows, fit);
    return label;
}

std::string tooltipOf(const View& view, BoxId id) {
    const Graph& graph = *view.graph;
    const Box& box = view[id];
    if (box.kind == BoxKind::Region) {
        return printable(view.marks.all[box.mark].region.story);
    }
    std::vector<std::string> lines;
    NodeId layer = box.node;
    if (box.kind == BoxKind::Op) {
        lines.push_back(graph.site(box.node) != nullptr
                            ? graph.name(box.node) + " at " + sourceText(graph, box.node)
                            : graph.name(box.node));
        layer = graph.parent(box.node);
    } else if (box.node && graph.isTensor(box.node)) {
        lines.emplace_back(
            trimmed((box.name.empty() ? graph.name(box.node) : box.name) + " " + typeLabel(view, box.node)));
        layer = {};
    }
    if (layer) {
        const std::string& path = graph.name(layer);
        const std::string callee = calleeText(graph, layer);
        lines.push_back(path.empty() ? callee : fmt::format("{} ({})", path, callee));
    }
    if (box.card) {
        lines.emplace_back(
            std::array{"Bookkeeping, such as making a mask: ops whose results depend on no weight",
                       "Ops that ran, and whose results reach no output",
                       "Ops that ran outside the calls of the model", "The tensors of one container",
                       "Layers and ops that ran one after another, put together to fit the picture"}
                .at(static_cast<std::size_t>(box.card->kind)));
    }
    if (box.copies > 1) {
        lines.push_back(fmt::format("{} copies, identical but for any sizes that are shown as ranges, {}",
                                    grouped(box.copies),
                                    box.sideBySide ? "side by side" : "one after another"));
    }
    return printable(join(lines, "\n"));
}

std::string tooltipOf(const View& view, const Link& link) {
    const Graph& graph = *view.graph;
    const std::string source = graph.isOp(link.node) ? mention(graph, link.node)
                               : link.tensors > 1    ? plural(link.tensors, "tensor")
                                                     : typeLabel(view, link.node);
    return printable(
        link.kind == EdgeKind::Data ? source : fmt::format("{} edge from {}", kindName(link.kind), source));
}

} // namespace fusescope
