#include "graph/api/annotations.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/diff.h"
#include "graph/analysis/findings.h"
#include "graph/analysis/parameters.h"
#include "graph/core/node_text.h"
#include "graph/export/compile_report.h"
#include "graph/view/annotating.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

namespace fusescope {
namespace {

Heat savedBytesOf(const Graph& recording) {
    Heat heat{Heat::Kind::SavedBytes};
    if (TrainingMemory::appliesTo(recording)) {
        const TrainingMemory memory(recording);
        for (const NodeId op : recording.ops()) {
            if (memory.savedIn[op.index()] > 0) {
                heat.amounts.emplace_back(op, memory.savedIn[op.index()]);
            }
        }
    }
    return heat;
}

/// Views may be hidden, so this goes back from one, as far as the backward of `reader` or of a view goes.
NodeId beforeViews(const Graph& recording, NodeId op, NodeId reader) {
    while (isView(recording, op)) {
        const NodeId maker = recording.tensor(recording.firstOperand(op)).producer;
        const NodeId forward = maker ? recording.op(maker).forward : NodeId();
        if (!forward ||
            (forward != reader && forward != recording.op(op).forward && !isView(recording, forward))) {
            break;
        }
        op = maker;
    }
    return op;
}

/// A parameter counts at the first forward op that reads it, and at the backward op that makes its gradient.
Heat gradientNormsOf(const Graph& recording) {
    std::unordered_map<std::string_view, double> norms;
    for (const Gradient& each : recording.info().gradients) {
        if (!each.exists || each.isMeasured()) {
            norms[each.parameter] = each.exists ? each.norm : -1;
        }
    }
    std::unordered_map<NodeId, NodeId> lastBackward;
    for (const NodeId op : recording.ops()) {
        lastBackward[recording.op(op).forward] = op;
    }
    Heat heat{Heat::Kind::GradientNorm};
    Parameters(recording).forEachRead([&](NodeId parameter, NodeId op) {
        if (const auto norm = recording.op(op).phase == Phase::Forward
                                  ? norms.extract(recording.name(parameter))
                                  : decltype(norms)::node_type()) {
            heat.amounts.emplace_back(op, norm.mapped());
            // Autograd's accumulation is tied to the first reader, which may be a view.
            const Edges readers = recording.edgesFrom(parameter);
            auto last = readers.empty() ? lastBackward.end() : lastBackward.find(readers.front().to);
            if (last = last != lastBackward.end() ? last : lastBackward.find(op);
                last != lastBackward.end()) {
                heat.amounts.emplace_back(beforeViews(recording, last->second, op), norm.mapped());
            }
        }
    });
    return heat;
}

void annotateCompiled(Annotations& annotations, std::map<NodeId, std::string>& remarks,
                      const Compiled& compiled, const Renumbering<NodeId>& shownAs) {
    const Graph& recording = compiled.recording;
    const auto shown = [&](const std::optional<RecordedId>& op) { return op ? shownAs[*op] : NodeId(); };
    for (const GraphBreak& broken : compiled.facts.breaks) {
        annotations.cuts.push_back(
            {shown(broken.op), sourceText(Site{broken.file, broken.line}), breakText(broken)});
    }
    for (const auto& [text, events] : {std::pair{"compiled again", &compiled.facts.recompiles},
                                       {"torch.compile failed here", &compiled.facts.errors}}) {
        std::ranges::for_each(
            *events, [&](const CompilerEvent& event) { annotations.alerts[shown(event.op)] = text; });
    }
    for (const NodeId id : recording.ids()) {
        if (const NodeId own = shownAs[id]; own && recording.isLayer(id)) {
            annotations.kernels[own.index()] = static_cast<std::uint32_t>(compiled.kernelsIn(id));
        } else if (own && recording.isOp(id) && !isView(recording, id)) {
            const std::size_t count = compiled.kernelsIn(id);
            if (const std::string text = count > 1 ? fmt::format("in {} kernels", count)
                                                   : std::string(fateText(compiled.fateOf(id)).first);
                !text.empty()) {
                remarks[own] = text;
            }
        }
    }
}

void annotateNan(Annotations& annotations, const Graph& recording, const Renumbering<NodeId>& shownAs) {
    const NodeId nan = firstNan(recording);
    if (nan && recording.isOp(nan)) {
        annotations.nan = shownAs[nan];
        if (const NodeId forward = recording.op(nan).forward) {
            annotations.alerts[shownAs[forward]] = "its backward makes the first NaN";
        }
    } else if (nan && recording.tensor(nan).origin != Origin::Input && !recording.edgesFrom(nan).empty()) {
        annotations.alerts[shownAs[recording.edgesFrom(nan).front().to]] = "an operand has the first NaN";
    }
}

} // namespace

Heat heatOf(const Graph& recording, ColourBy colourBy) {
    return colourBy == ColourBy::Saved ? savedBytesOf(recording) : gradientNormsOf(recording);
}

void addAnnotations(ViewOptions& view, const Graph& recording, const Compiled* compiled,
                    const Renumbering<NodeId>& shownAs, std::size_t size) {
    Annotations annotations;
    if (compiled != nullptr) {
        std::map<NodeId, std::string> remarks;
        annotations.kernels.resize(size);
        annotateCompiled(annotations, remarks, *compiled, shownAs);
        view.remarks = std::make_shared<const std::map<NodeId, std::string>>(std::move(remarks));
    }
    annotateNan(annotations, recording, shownAs);
    if (view.heat) {
        Heat heat = *view.heat;
        std::ranges::for_each(heat.amounts, [&](auto& amount) { amount.first = shownAs[amount.first]; });
        std::erase_if(heat.amounts, [](const auto& amount) { return !amount.first; });
        if (heat.parting) {
            annotations.alerts[shownAs[heat.parting]] = "the values part here";
        }
        view.heat = std::make_shared<const Heat>(std::move(heat));
    }
    if (view.changes && recording.isTrainingStep()) {
        std::vector<Change> changes(size);
        for (const NodeId op : recording.ops() | std::views::filter([&](NodeId each) {
                                   return static_cast<bool>(shownAs[each]);
                               })) {
            changes[shownAs[op].index()] = (*view.changes)[op.index()];
        }
        view.changes = std::make_shared<const std::vector<Change>>(std::move(changes));
    }
    annotations.alerts.erase(NodeId());
    view.annotations = compiled != nullptr || !annotations.alerts.empty() || annotations.nan
                           ? std::make_shared<const Annotations>(std::move(annotations))
                           : nullptr;
}

void openAroundAnnotations(ViewOptions& view, const Graph& shown) {
    constexpr std::size_t few = 4;
    const std::vector<NodeId> ops = singledOutBy(view);
    for (const NodeId op : ops | std::views::take(few)) {
        for (NodeId layer = shown.parent(op); layer; layer = shown.parent(layer)) {
            view.opened.try_emplace(keyOf(shown, layer), true);
        }
    }
}

} // namespace fusescope
