#include "graph/fusion/plan/advice.h"

#include "graph/core/files.h"
#include "graph/core/node_text.h"
#include "graph/core/source_lines.h"
#include "graph/core/text.h"

#include <algorithm>
#include <fmt/ranges.h>
#include <utility>

namespace fusescope {
namespace {

/// The library with switches that a file is in, or an empty string.
std::string packageOf(const Site* site) {
    for (const std::string name : {"peft", "diffusers", "timm", "transformers"}) {
        if (site != nullptr && site->file.find("/" + name + "/") != std::string::npos) {
            return name;
        }
    }
    return {};
}

std::string_view fileNameOf(const Site& site) {
    return std::string_view(site.file).substr(site.file.rfind('/') + 1);
}

/// ".conv1", by which Python reaches a child of a layer. Empty if it is no child, or has an odd
/// name.
std::string accessOf(const Graph& graph, NodeId layer) {
    const std::string& path = graph.name(layer);
    const std::string& outer = graph.name(graph.parent(layer));
    const std::string leaf = path.substr(path.rfind('.') + 1);
    if (leaf.empty() || path != (outer.empty() ? leaf : outer + "." + leaf)) {
        return {};
    }
    // A Sequential's child called "1" need not be its second.
    const bool isNumber = leaf.find_first_not_of("0123456789") == std::string::npos;
    return isIdentifier(leaf) ? "." + leaf : isNumber ? "._modules[\"" + leaf + "\"]" : "";
}

/// The text of the outermost class that holds this line, counted from 1.
std::string_view classAround(std::string_view text, std::uint32_t line) {
    std::size_t at = 0;
    for (; line > 1 && at < text.size(); --line) {
        at = std::min(text.find('\n', at), text.size() - 1) + 1;
    }
    const std::size_t begin = text.rfind("\nclass ", at);
    return begin == std::string_view::npos ? std::string_view()
                                           : text.substr(begin, text.find("\nclass ", at) - begin);
}

std::string pathOf(const Graph& recording, NodeId layer) {
    return recording.name(layer).empty() ? "the model" : recording.name(layer);
}

std::string setupText(std::string_view self) {
    return fmt::format("Run it once in eval mode, after loading the weights, with {} as self.", self);
}

/// Tensors that one line makes alike, as q, k and v often are, are told apart by their order.
std::vector<std::string> meaningsOf(const Graph& recording, const SourceEdit& edit) {
    std::vector<std::pair<std::string, std::map<RecordedId, std::string>>> alike;
    for (const auto& [name, tensor] : edit.names) {
        const Tensor& own = recording.tensor(tensor);
        const std::string source = own.producer         ? mention(recording, own.producer)
                                   : own.name().empty() ? "a constant"
                                                        : own.name();
        if (!name.starts_with("self.") && name != source) {
            const auto known =
                own.producer ? std::ranges::find(alike, source, [](const auto& each) { return each.first; })
                             : alike.end();
            (known != alike.end() ? *known : alike.emplace_back(source, std::map<RecordedId, std::string>()))
                .second[tensor] = name;
        }
    }
    std::vector<std::string> meanings;
    for (const auto& [source, names] : alike) {
        const NodeId op = recording.tensor(names.begin()->first).producer;
        std::string what = (op ? "is the result of " : "is ") + source;
        if (op && recording.op(op).resultCount > 1 &&
            op == recording.tensor(names.rbegin()->first).producer) {
            const auto slots = names | std::views::keys | std::views::transform([&](NodeId each) {
                                   return recording.tensor(each).slot;
                               });
            what = fmt::format("{} {} of {}, counted from 0", names.size() > 1 ? "are results" : "is result",
                               fmt::join(slots, ", "), source);
        } else if (names.size() > 1) {
            what = "are results of " + source + ", in the order in which they are made";
        }
        meanings.push_back(fmt::format("{} {}", fmt::join(names | std::views::values, ", "), what));
    }
    return meanings;
}

std::string linesAt(const Graph& recording, auto&& sites) {
    constexpr std::uint32_t widestGap = 3; // Room for a comment and a blank line.
    std::vector<std::pair<const Site*, std::set<std::uint32_t>>> files;
    for (const SiteId id : sites) {
        if (const Site* site = id ? &recording.sites()[id.index()] : nullptr) {
            const auto known =
                std::ranges::find(files, site->file, [](const auto& each) { return each.first->file; });
            (known != files.end() ? *known : files.emplace_back(site, std::set<std::uint32_t>()))
                .second.insert(site->line);
        }
    }
    std::vector<std::string> texts;
    for (const auto& [site, lines] : files) {
        std::vector<std::string> runs;
        for (auto first = lines.begin(), last = first; first != lines.end(); first = ++last) {
            while (std::next(last) != lines.end() && *std::next(last) - *last <= widestGap) {
                ++last;
            }
            runs.push_back(first == last ? std::to_string(*first) : fmt::format("{}-{}", *first, *last));
        }
        texts.push_back(fmt::format("{}:{}", fileNameOf(*site), join(runs, ",")));
    }
    return join(texts, ", ");
}

} // namespace

std::string linesOf(const Graph& recording, const Candidate& candidate) {
    return linesAt(recording,
                   candidate.ops | std::views::transform([&](NodeId op) { return recording.op(op).site; }));
}

std::string Adviser::cautionFor(const Fusions& fusions, std::size_t candidate) {
    const Candidate& own = fusions.candidates[candidate];
    if (!own.spelling || !switchFor(own).empty()) {
        return {};
    }
    const std::set<SiteId> sites =
        shared_.try_emplace(own.rule, recording_, fusions, own.rule).first->second.of(own);
    return sites.empty()
               ? ""
               : fmt::format(
                     "Take care: {} also {} where this edit may not fit. Keep the old code for such calls.",
                     linesAt(recording_, sites), sites.size() == 1 ? "runs" : "run");
}

std::optional<SourceEdit> Adviser::editFor(const Candidate& candidate) {
    if (candidate.refusal) {
        return std::nullopt;
    }
    if (std::string option = switchFor(candidate); !option.empty()) {
        return SourceEdit{SourceEdit::Kind::Switch, std::move(option)};
    }
    return candidate.spelling ? std::optional(*candidate.spelling) : foldingOf(candidate);
}

std::optional<std::pair<std::size_t, SourceEdit>> Adviser::editWithin(const Fusions& fusions,
                                                                      std::size_t candidate) {
    if (std::optional<SourceEdit> own = editFor(fusions.candidates[candidate])) {
        return std::pair(candidate, std::move(*own));
    }
    for (const std::size_t step : fusions.candidates[candidate].needs) {
        if (auto found = editWithin(fusions, step)) {
            return found;
        }
    }
    return std::nullopt;
}

std::string Adviser::switchFor(const Candidate& candidate) {
    struct Switch {
        std::string_view package;
        std::string_view rule;
        std::string_view sign; ///< What the file of the candidate's last op says, if it has the switch.
        std::string_view code;
    };
    constexpr auto switches = std::to_array<Switch>({
        {"transformers", "attention", "_supports_sdpa = True", R"(attn_implementation="sdpa")"},
        {"timm", "attention", "if self.fused_attn", "timm.layers.set_fused_attn(True, experimental=True)"},
        {"timm", "parallel-conv", "def reparameterize", "model = timm.utils.reparameterize_model(model)"},
        {"diffusers", "attention", "class AttnProcessor2_0", "model.set_attn_processor(AttnProcessor2_0())"},
        {"peft", "lora", "def merge(", "model = model.merge_and_unload()"},
    });
    const Site* site = recording_.site(candidate.ops.back());
    for (const Switch& each : switches) {
        if (each.rule != candidate.rule || each.package != packageOf(site)) {
            continue;
        }
        const bool isInClass =
            each.sign.starts_with("if "); // Another class of the file may have that branch.
        const std::string_view text = isInClass ? classAround(textOf(*site), site->line) : textOf(*site);
        if (text.find(each.sign) != std::string::npos) {
            return std::string(each.code);
        }
    }
    if (candidate.rule == "gelu" && packageOf(site) == "transformers" &&
        fileNameOf(*site) == "activations.py") {
        const bool isTanh =
            std::ranges::any_of(candidate.ops, [&](NodeId op) { return recording_.is(op, OpKind::Tanh); });
        const std::string field = activationField(candidate.ops.front());
        return field.empty() ? "" : field + (isTanh ? R"(="gelu_pytorch_tanh")" : R"(="gelu")");
    }
    return {};
}

/// The one field of the configuration that chooses activations in the model's file. Empty if there are more.
std::string Adviser::activationField(NodeId op) {
    constexpr std::string_view sign = "ACT2FN[config.";
    const auto before =
        std::ranges::subrange(recording_.ops().begin(), std::ranges::lower_bound(recording_.ops(), op));
    for (const NodeId earlier : before | std::views::reverse | std::views::take(100)) {
        if (const Site* site = recording_.site(earlier);
            site != nullptr && fileNameOf(*site).starts_with("modeling_")) {
            const std::string& text = textOf(*site);
            std::set<std::string> fields;
            for (std::size_t at = 0; (at = text.find(sign, at)) != std::string::npos;) {
                at += sign.size();
                fields.insert(text.substr(at, text.find(']', at) - at));
            }
            return fields.size() == 1 ? *fields.begin() : "";
        }
    }
    return {};
}

/// torch folds a batch norm by itself, if it and the layer before it are its own classes and run once.
std::optional<SourceEdit> Adviser::foldingOf(const Candidate& candidate) {
    if ((candidate.rule != "conv-bn" && candidate.rule != "linear-bn") || candidate.ops.size() != 2) {
        return std::nullopt;
    }
    if (opsByModule_.empty()) {
        opsByModule_.resize(recording_.modules().size());
        for (const NodeId op : recording_.ops()) {
            if (const NodeId layer = recording_.parent(op)) {
                ++opsByModule_[recording_.layer(layer).module.index()];
            }
        }
    }
    const auto isPlain = [&](NodeId layer, std::initializer_list<std::string_view> classes) {
        return layer && recording_.parent(layer) &&
               std::ranges::count(classes, recording_.module(layer).type) > 0 &&
               opsByModule_[recording_.layer(layer).module.index()] == 1 &&
               !accessOf(recording_, layer).empty();
    };
    const NodeId layer = recording_.parent(candidate.ops.front());
    const NodeId norm = recording_.parent(candidate.ops.back());
    const bool isTransposed = layer && recording_.module(layer).type.starts_with("ConvTranspose");
    if (!isPlain(layer, {"Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d",
                         "ConvTranspose3d", "Linear"}) ||
        (isTransposed && recording_.argument(candidate.ops.front(), "groups").number() != 1) ||
        !isPlain(norm, {"BatchNorm1d", "BatchNorm2d", "BatchNorm3d"}) ||
        recording_.parent(layer) != recording_.parent(norm) ||
        !recording_.argument(candidate.ops.back(), "weight").tensor() ||
        (candidate.rule == "linear-bn" && !recording_.argument(candidate.ops.back(), "bias").tensor())) {
        return std::nullopt;
    }
    for (const NodeId op : candidate.ops) {
        for (const NodeId operand : distinctOperands(recording_, op)) {
            if (recording_.kind(operand) == NodeKind::Param && operand != recording_.firstOperand(op) &&
                recording_.edgesFrom(operand).size() > 1) {
                return std::nullopt; // Its other reader would get the folded one.
            }
        }
    }
    const std::string both =
        fmt::format("self{}, self{}", accessOf(recording_, layer), accessOf(recording_, norm));
    return SourceEdit{SourceEdit::Kind::Setup,
                      fmt::format("{0} = torch.nn.utils.fuse_{1}_bn_eval({0}{2}), torch.nn.Identity()", both,
                                  candidate.rule.substr(0, candidate.rule.find('-')),
                                  isTransposed ? ", transpose=True" : ""),
                      {{"self", RecordedId(recording_.parent(layer))}}};
}

const std::string& Adviser::textOf(const Site& site) {
    const auto [known, isNew] = texts_.try_emplace(site.file);
    if (isNew && isSourceHere(site)) {
        known->second = readFile(site.file);
    }
    return known->second;
}

std::vector<Advice> Adviser::ranked(const Fusions& fusions, const Plan& plan, const Proof* proof) {
    std::vector<Advice> all;
    std::map<std::pair<std::string, std::string>, std::size_t> places;
    for (const std::size_t index : fusions.chosenIn(plan)) {
        const Candidate& candidate = fusions.candidates[index];
        const std::optional<SourceEdit> edit = editFor(candidate);
        if (!edit) {
            continue;
        }
        const std::string lines = linesOf(recording_, candidate);
        const NodeId layer = recording_.parent(candidate.ops.back());
        const std::string where =
            edit->kind == SourceEdit::Kind::Switch  ? packageOf(recording_.site(candidate.ops.back()))
            : edit->kind == SourceEdit::Kind::Setup ? recording_.module(edit->names.front().second).type
            : lines.empty() && layer                ? recording_.module(layer).type
                                                    : lines;
        const auto [place, isNew] = places.try_emplace({where, edit->code}, all.size());
        Advice& advice =
            isNew ? all.emplace_back(where, *edit, std::vector<std::size_t>(), 0, 0) : all[place->second];
        advice.candidates.push_back(index);
        if (edit->kind == SourceEdit::Kind::Setup) {
            advice.selves.push_back(edit->names.front().second);
        }
        advice.traffic += candidate.bytesSaved;
        advice.needsKernel = candidate.generable;
        // A generated kernel's time says nothing of the edit's.
        const Check* check = proof != nullptr ? proof->checkOf(candidate) : nullptr;
        advice.seconds =
            advice.seconds && check != nullptr && check->timing && check->kernel.empty()
                ? std::optional(*advice.seconds + check->timing->before - check->timing->afterBySpeedup())
                : std::nullopt;
    }
    for (Advice& advice : all) {
        advice.caution = cautionFor(fusions, advice.candidates.front());
    }
    std::ranges::stable_sort(all, std::greater(), [](const Advice& advice) {
        return std::tuple(!advice.needsKernel, advice.seconds.value_or(0), advice.traffic);
    });
    return all;
}

std::string usageOf(const Graph& recording, const SourceEdit& edit, bool isRepeated) {
    if (edit.kind == SourceEdit::Kind::Switch) {
        return std::string(
                   "This is the library's own switch, so its code need not change. Some models refuse it, or "
                   "give other results with it, so compare them.") +
               (edit.code.starts_with("model = ")
                    ? " It replaces layers, so do not also run a statement that names one of those."
                    : "");
    }
    if (edit.kind == SourceEdit::Kind::Setup) {
        const NodeId self = edit.names.front().second;
        return setupText(isRepeated ? "the " + recording.module(self).type + " around each place"
                                    : pathOf(recording, self));
    }
    const std::vector<std::string> meanings = meaningsOf(recording, edit);
    std::string text =
        meanings.empty() ? "" : (isRepeated ? "In the first, " : "Here ") + join(meanings, "; ") + ".";
    if (!edit.onKeptLines.empty()) {
        std::vector<std::string> ops;
        std::ranges::transform(edit.onKeptLines, std::back_inserter(ops),
                               [&](NodeId op) { return mention(recording, op); });
        text += " It also takes the place of " + join(ops, " and ") + ".";
    }
    if (edit.dropout) {
        text +=
            fmt::format(" It leaves out a dropout of {}, which training needs.", numberText(*edit.dropout));
    }
    if (edit.code.find("scale=") != std::string::npos) {
        text += " The scale is that of this pass.";
    }
    if (edit.code.find("is_causal") != std::string::npos) {
        text += " It holds only if q and k have the same length, so not with a cache, and if the mask has no "
                "sliding window.";
    }
    return text;
}

std::string usageOf(const Graph& recording, const Advice& advice) {
    if (constexpr std::size_t most = 6; advice.selves.size() > 1) {
        const std::string& type = recording.module(advice.selves.front()).type;
        if (std::cmp_equal(std::ranges::count(recording.modules(), type, &Module::type),
                           advice.selves.size())) {
            return setupText("each " + type);
        }
        std::vector<std::string> paths;
        for (const NodeId layer : advice.selves | std::views::take(most)) {
            paths.push_back(pathOf(recording, layer));
        }
        const std::size_t more = advice.selves.size() - paths.size();
        return setupText("each of " + join(paths, ", ") +
                         (more > 0 ? fmt::format(" and {} more", more) : "")) +
               (more > 0 ? " The JSON has them all, in each candidate's edit_names." : "");
    }
    return usageOf(recording, advice.edit, advice.candidates.size() > 1);
}

} // namespace fusescope
