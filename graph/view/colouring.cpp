#include "graph/view/colouring.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/diff.h"
#include "graph/analysis/findings.h"
#include "graph/analysis/parameters.h"
#include "graph/core/text.h"
#include "graph/view/annotating.h"
#include "graph/view/op_digest.h"
#include "graph/view/style.h"
#include "graph/view/theme.h"

#include "graph/core/fsr_format.h"
#include <algorithm>
#include <cmath>
#include <fmt/format.h>
#include <set>
#include <utility>

namespace fusescope {
namespace {

using Tone = Colouring::Tone;

/// The box that shows or hides an op. No id for one that is left out.
BoxId leafOf(const View& view, NodeId op) {
    const BoxId box = view.boxOf(op);
    return box && !view[box].isFrame() ? box : BoxId();
}

/// The boxes that an op's parameters count in. A folded op has no box of its own, so the ops that read its
/// result count them.
std::set<BoxId> boxesThatCount(const View& view, NodeId op) {
    const Graph& graph = *view.graph;
    std::set<BoxId> boxes;
    std::set<NodeId> seen;
    for (std::vector<NodeId> pending{op}; !pending.empty();) {
        const NodeId id = pending.back();
        pending.pop_back();
        if (const BoxId box = graph.isOp(id) ? leafOf(view, id) : BoxId()) {
            boxes.insert(box);
        } else if (!graph.isOp(id) || graph.op(id).folded) {
            for (const Edge& edge : graph.edgesFrom(id)) {
                if (edge.kind == EdgeKind::Data && seen.insert(edge.to).second) {
                    pending.push_back(edge.to);
                }
            }
        }
    }
    return boxes;
}

/// From pale amber to red, and darker all the way, so that it reads without colour too.
Tone heatTone(double share) {
    const double strength = std::sqrt(share);
    return {mix(0xF5B324, 0xE0401F, strength), static_cast<float>(0.62 * strength)};
}

std::string figureOf(ColourBy by, double amount) {
    switch (by) {
    case ColourBy::Time:
        return durationText(static_cast<std::uint64_t>(amount));
    case ColourBy::Bytes:
        return bytesText(amount);
    default:
        return countText(amount);
    }
}

/// The time, FLOPs and bytes of each box, and those of all of them.
std::pair<std::vector<Cost>, Cost> workOfBoxes(const View& view) {
    const Graph& graph = *view.graph;
    std::vector<Cost> costs(view.boxes.size());
    Cost total;
    for (const NodeId op : graph.ops()) {
        if (const BoxId box = leafOf(view, op)) {
            const Cost work = costOf(graph, op);
            costs[box.index()].add(work);
            total.add(work);
        }
    }
    return {std::move(costs), total};
}

/// The parameters of each box, and those of the picture with a shared one counted once.
std::pair<std::vector<Cost>, Cost> parametersOfBoxes(const View& view) {
    const Graph& graph = *view.graph;
    std::vector<Cost> costs(view.boxes.size());
    Cost total;
    std::vector<NodeId> counted(view.boxes.size()); // Box 0 stands for the total.
    Parameters(graph).forEachRead([&](NodeId parameter, NodeId op) {
        std::set<BoxId> boxes = boxesThatCount(view, op);
        if (!view.only || !boxes.empty()) {
            boxes.insert(BoxId(0));
        }
        for (const BoxId box : boxes) {
            if (std::exchange(counted[box.index()], parameter) != parameter) {
                (box == BoxId(0) ? total : costs[box.index()]).addParameter(graph, parameter);
            }
        }
    });
    return {std::move(costs), total};
}

std::string timeTitle(const Graph& graph) {
    return std::string(hasLaunchTimes(graph) ? "launch time" : "time") +
           (graph.fact(fsr::repeatFact).empty() ? ", cold" : "");
}

Colouring byCost(const View& view) {
    const ColourBy by = view.options.colourBy;
    const auto [costs, total] = by == ColourBy::Params ? parametersOfBoxes(view) : workOfBoxes(view);
    const auto field = by == ColourBy::Time    ? &Cost::time
                       : by == ColourBy::Flops ? &Cost::flops
                       : by == ColourBy::Bytes ? &Cost::bytes
                                               : &Cost::parameters;
    const double most = std::ranges::max(costs | std::views::transform(field));
    const char* unit = by == ColourBy::Flops ? " FLOPs" : by == ColourBy::Params ? " params" : "";
    Colouring colouring{
        std::array<std::string, 5>{"", timeTitle(*view.graph), "FLOPs", "bytes moved", "parameters"}.at(
            static_cast<std::size_t>(by))};
    for (const double share : {0.0, 0.05, 0.25, 0.5, 1.0}) {
        if (most > 0 || share == 0) {
            colouring.legend.emplace_back(share == 0 ? "0" : figureOf(by, most * share), heatTone(share));
        }
    }
    for (const BoxId box : view.ids()) {
        const Cost& cost = costs[box.index()];
        colouring.tones.push_back(heatTone(most > 0 ? cost.*field / most : 0));
        if (const bool unknown = by == ColourBy::Flops && cost.unknown > 0; cost.*field > 0) {
            colouring.figures[box] = fmt::format(
                "{}{}{}{}{} · {:.1f}%{}", unknown ? "over " : "", figureOf(by, cost.*field), unit,
                by == ColourBy::Time && cost.unfusedTime > 0 ? " as unfused" : "",
                view.copiesOf(box) > 1 ? fmt::format(" for all {}", grouped(view.copiesOf(box))) : "",
                100 * cost.*field / total.*field,
                by == ColourBy::Flops && total.unknown > 0 ? " of the known" : "");
        } else if (unknown) {
            colouring.figures[box] = "FLOPs unknown";
        }
    }
    return colouring;
}

Colouring byDtype(const View& view) {
    static const std::map<std::string, Colour> hues{
        {"float32", 0x0072B2}, {"float16", 0x009E73}, {"bfloat16", 0xE69F00}, {"float64", 0x882255},
        {"int64", 0x999933},   {"int32", 0x5B4BB7},   {"bool", 0xC2569A}};
    const Graph& graph = *view.graph;
    Colouring colouring{"dtype", {}, std::vector<Tone>(view.boxes.size())};
    std::map<std::string, Tone> seen;
    std::vector<const Tone*> tones(view.boxes.size());
    for (const BoxId id : view.ids()) {
        const Box& box = view[id];
        const NodeId tensor = box.isFrame()             ? NodeId()
                              : box.contents            ? box.contents->result
                              : box.kind == BoxKind::Op ? graph.op(box.node).firstResult
                                                        : box.node;
        if (tensor) {
            const std::string& dtype = graph.type(tensor).dtype;
            const bool isListed = hues.contains(dtype);
            tones[id.index()] =
                &(seen[isListed ? dtype : "other"] = {isListed ? hues.at(dtype) : 0x7D7D85, 0.3F});
        }
    }
    if (!themeFor(view.options.style.get(), Theme::light())
             .isInColour()) { // It has only greys to tell them by.
        for (float step = 0; Tone& tone : seen | std::views::values) {
            tone.share = 0.1F + (0.7F * step++ / static_cast<float>(seen.size()));
        }
    }
    std::ranges::transform(tones, colouring.tones.begin(),
                           [](const Tone* tone) { return tone != nullptr ? *tone : Tone(); });
    colouring.legend.assign(seen.begin(), seen.end());
    return colouring;
}

/// A box is added or removed if all in it is, and changed if anything in it is.
Colouring byChange(const View& view) {
    constexpr std::array<Tone, 4> tones{{{}, {0x009E73, 0.35F}, {0xD5402B, 0.35F}, {0xE6B800, 0.4F}}};
    std::vector<std::array<std::size_t, tones.size()>> counts(view.boxes.size()); // Of ops, by change.
    for (const NodeId op : view.graph->ops()) {
        if (const BoxId box = leafOf(view, op)) {
            ++counts[box.index()].at(static_cast<std::size_t>((*view.options.changes)[op.index()]));
        }
    }
    Colouring colouring;
    for (const BoxId box : view.ids()) {
        const auto [same, added, removed, changed] = counts[box.index()];
        const Change own = changed > 0 || (added > 0 && removed > 0) ? Change::Changed
                           : added > 0                               ? Change::Added
                           : removed > 0                             ? Change::Removed
                                                                     : Change::None;
        const bool isPartly = own != Change::None && own != Change::Changed && same > 0;
        colouring.tones.push_back(tones.at(static_cast<std::size_t>(isPartly ? Change::Changed : own)));
        if (isPartly) {
            colouring.figures[box] =
                view[box].contents
                    ? fmt::format("{} {}{}", plural(added + removed, "op"), changeName(own),
                                  view.copiesOf(box) > 1 ? fmt::format(" over all {}", view.copiesOf(box))
                                                         : "")
                    : fmt::format("{} in {} of {}", changeName(own), added + removed, added + removed + same);
        } else if (own != Change::None) {
            colouring.figures[box] = changeName(own);
        }
    }
    for (const Change change : {Change::Removed, Change::Added, Change::Changed}) {
        colouring.legend.emplace_back(changeName(change), tones.at(static_cast<std::size_t>(change)));
    }
    return colouring;
}

/// Bytes add up, norms add up as norms do, and of errors the last that a box hands on counts.
std::map<BoxId, double> heatOfBoxes(const View& view, const Heat& heat) {
    std::map<BoxId, double> amounts;
    for (const auto& [op, amount] : heat.amounts) {
        if (const BoxId box = leafOf(view, op)) {
            const auto [entry, isNew] = amounts.try_emplace(box, amount);
            double& sum = entry->second;
            sum = isNew || heat.kind == Heat::Kind::Error ? amount
                  : heat.kind == Heat::Kind::SavedBytes   ? sum + amount
                  : sum < 0 || amount < 0                 ? (sum < 0 ? amount : sum)
                                                          : std::hypot(sum, amount);
        }
    }
    return amounts;
}

const char* whyNoHeat(const Heat& heat, Phases drawn) {
    if (!heat.amounts.empty()) {
        return "none here";
    }
    if (heat.kind != Heat::Kind::SavedBytes) {
        return "record with --backward --stats";
    }
    return drawn == Phases::Backward ? "only the forward pass saves" : "record with --train";
}

Colouring byHeat(const View& view, const Heat& heat) {
    const std::map<BoxId, double> amounts = heatOfBoxes(view, heat);
    const bool isBytes = heat.kind == Heat::Kind::SavedBytes;
    double least = heat.kind == Heat::Kind::Error ? 1e-7 : HUGE_VAL;
    double most = heat.kind == Heat::Kind::Error ? 1 : 0;
    for (const double amount : amounts | std::views::values) {
        if (amount > 0 && std::isfinite(amount) && heat.kind != Heat::Kind::Error) {
            std::tie(least, most) = std::pair(std::min(least, amount), std::max(most, amount));
        }
    }
    least = std::min(least, most / 10);
    // Norms and errors range over many powers of ten.
    const auto toneOf = [&](double amount) {
        const double step =
            isBytes ? std::sqrt(amount / most) : std::log(amount / least) / std::log(most / least);
        return heatTone(amount <= 0 ? 0 : std::isfinite(step) ? std::pow(std::clamp(step, 0.1, 1.0), 2) : 1);
    };
    const auto textOf = [&](double amount) {
        return isBytes                        ? bytesText(amount)
               : amount >= 10 && amount < 1e4 ? grouped(std::round(amount))
                                              : fmt::format("{:.2g}", amount);
    };
    const auto kind = static_cast<std::size_t>(heat.kind);
    Colouring colouring{
        std::array{"saved for backward", "norm of the parameters' gradients", "relative error"}.at(kind),
        {},
        std::vector<Tone>(view.boxes.size())};
    if (amounts.empty() && heat.kind != Heat::Kind::Error) {
        colouring.legend.emplace_back(whyNoHeat(heat, view.options.phases), Tone());
    }
    for (const double step :
         amounts.empty() || most == 0 ? std::vector<double>() : std::vector{0.0, 0.25, 0.5, 0.75, 1.0}) {
        const double amount = isBytes ? most * step * step : least * std::pow(most / least, step);
        colouring.legend.emplace_back(textOf(amount), toneOf(amount));
    }
    for (const auto& [box, amount] : amounts) {
        colouring.tones[box.index()] = toneOf(amount);
        const std::size_t copies = heat.kind == Heat::Kind::Error ? 1 : view.copiesOf(box);
        colouring.figures[box] = amount < 0
                                     ? "no gradient"
                                     : std::array{"saves ", "gradient ", "error "}.at(kind) + textOf(amount) +
                                           (copies > 1 ? fmt::format(" for all {}", copies) : "");
    }
    return colouring;
}

} // namespace

Colouring colouringOf(const View& view) {
    if (view.options.heat) {
        return byHeat(view, *view.options.heat);
    }
    if (view.options.changes) {
        return byChange(view);
    }
    if (view.options.colourBy == ColourBy::Category || view.options.colourBy > ColourBy::Dtype) {
        return {};
    }
    return view.options.colourBy == ColourBy::Dtype ? byDtype(view) : byCost(view);
}

std::map<BoxId, std::string> alertsOf(const View& view) {
    std::map<BoxId, std::string> alerts;
    const auto alert = [&](NodeId id, const char* here, const char* inside) {
        if (const BoxId box = id ? leafOf(view, id) : BoxId()) {
            alerts[box] = view[box].contents ? inside : here;
        }
    };
    if (view.options.axes) {
        for (const Axes::Clash& clash : view.options.axes->clashes()) {
            alert(clash.op, "pairs differently named axes", "named axes clash inside");
        }
    }
    const NodeId nan = firstNan(*view.graph);
    const bool isFolded = nan && view.graph->isOp(nan) && view.graph->op(nan).folded;
    alert(isFolded ? unfoldedReaderOf(*view.graph, nan) : nan,
          isFolded ? "its weights have the first NaN" : "the first NaN", "the first NaN is made inside");
    return alerts;
}

} // namespace fusescope
