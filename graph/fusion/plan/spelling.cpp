#include "graph/fusion/plan/spelling.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <fmt/format.h>
#include <set>

namespace fusescope {
namespace {

bool isFunctional(OpKind kind) {
    using enum OpKind;
    return std::ranges::count(
               std::array{Attention, LayerNorm, RmsNorm, Gelu, Silu, Hardswish, Hardsigmoid, Linear}, kind) >
           0;
}

bool isProductWithSum(OpKind kind) {
    return kind == OpKind::Addmm || kind == OpKind::Baddbmm;
}

std::string pythonNumber(double number) {
    return std::isinf(number)   ? fmt::format("{}torch.inf", number < 0 ? "-" : "")
           : number == -0x1p100 ? "-2.0**100"
                                : numberText(number);
}

class Speller {
public:
    Speller(const Stage& stage, const Match& match, const Rewrite& rewrite)
        : stage_(stage), graph_(*stage.graph), match_(match), rewrite_(rewrite) {}

    std::shared_ptr<const SourceEdit> spell() && {
        const Rewrite::Replacement& result = rewrite_.replacements().front();
        // Only `view` and `as_strided` mind how the result lies in memory.
        keepsStrides_ = std::ranges::any_of(viewsOf(graph_, result.old), [&](NodeId view) {
            const NodeId op = graph_.tensor(view).producer;
            return !op || graph_.is(op, OpKind::View) || graph_.is(op, OpKind::ViewAs) ||
                   graph_.is(op, OpKind::AsStrided);
        });
        edit_.code = tensor(result.made, "");
        std::set<std::pair<SiteId, OpKind>> listed;
        for (const NodeId op : match_.ops) {
            if (graph_.meaning(op).has(Trait::Dropout) && graph_.argument(op, "p").number() > 0) {
                edit_.dropout = graph_.argument(op, "p").number();
            }
            if (const SiteId site = graph_.op(op).site;
                site != graph_.op(match_.ops.back()).site && kept_.contains(site) && !isNoOp(graph_, op) &&
                listed.emplace(site, graph_.meaning(op).kind).second) {
                edit_.onKeptLines.push_back(stage_.recorded[op]);
            }
        }
        return fails_ ? nullptr : std::make_shared<const SourceEdit>(std::move(edit_));
    }

private:
    std::string fail() {
        fails_ = true;
        return {};
    }

    /// A tensor of the layer that the ops are in has its own name. Any other is named for its part.
    std::string nameOf(NodeId id, std::string role) {
        const RecordedId recorded = stage_.recorded[id];
        if (const auto known =
                std::ranges::find(edit_.names, recorded, &std::pair<std::string, RecordedId>::second);
            known != edit_.names.end() || !recorded) {
            return recorded ? known->first : fail();
        }
        const Tensor& own = graph_.tensor(id);
        if (own.producer && graph_.op(own.producer).site) {
            kept_.insert(graph_.op(own.producer).site);
        }
        const NodeId layer = graph_.parent(match_.ops.back());
        const std::string leaf = own.name().substr(own.name().rfind('.') + 1);
        if (layer && own.owner == graph_.layer(layer).module && !own.producer && isIdentifier(leaf) &&
            (own.origin == Origin::Parameter || own.origin == Origin::Buffer)) {
            role = "self." + leaf;
        }
        std::string name = role;
        for (int count = 2;
             std::ranges::count(edit_.names, name, &std::pair<std::string, RecordedId>::first) > 0; ++count) {
            name = role + std::to_string(count);
        }
        return edit_.names.emplace_back(name, recorded).first;
    }

    std::string value(const Value& given, const std::string& role) {
        if (const auto* items = given.as<Value::List>()) {
            std::vector<std::string> parts;
            std::ranges::transform(*items, std::back_inserter(parts),
                                   [&](const Value& item) { return value(item, role); });
            return "[" + join(parts, ", ") + "]";
        }
        if (const auto* text = given.as<std::string>()) {
            return isIdentifier(*text) ? '"' + *text + '"' : fail();
        }
        return given.tensor()                  ? tensor(given.tensor(), role)
               : given.as<double>() != nullptr ? pythonNumber(*given.as<double>())
                                               : valueText(graph_, given);
    }

    /// One of the model's own tensors, or a view of all of one. A slice may be longer in another call.
    [[nodiscard]] bool isWeight(NodeId id) const {
        while (id.index() < graph_.size() && graph_.tensor(id).producer &&
               graph_.op(graph_.tensor(id).producer).isView) {
            const NodeId whole = graph_.firstOperand(graph_.tensor(id).producer);
            if (elementCount(graph_.type(whole).shape) != elementCount(graph_.type(id).shape)) {
                return false;
            }
            id = whole;
        }
        return id.index() < graph_.size() && graph_.tensor(id).owner && !graph_.tensor(id).producer;
    }

    static const Value& argument(const Rewrite::Step& step, std::string_view name) {
        static const Value none;
        const auto place = static_cast<std::size_t>(std::ranges::find(step.schema.arguments, name) -
                                                    step.schema.arguments.begin());
        return place < step.arguments.size() ? step.arguments[place] : none;
    }

    [[nodiscard]] const Rewrite::Step& makerOf(NodeId id) const {
        return *std::ranges::find(rewrite_.steps(), id, &Rewrite::Step::firstResult);
    }

    /// Whether the step's first operand is true where a key is not seen.
    [[nodiscard]] bool hides(const Rewrite::Step& step) const {
        const OpKind kind = step.schema.meaning.kind;
        const NodeId ifTrue = kind == OpKind::Where ? step.arguments.at(1).tensor() : NodeId();
        return kind == OpKind::LogicalNot ||
               (ifTrue && ifTrue.index() >= graph_.size() &&
                makerOf(ifTrue).kind == Rewrite::Step::Kind::Literal && makerOf(ifTrue).values->front() < 0);
    }

    std::string tensor(NodeId id, const std::string& role) {
        if (id.index() < graph_.size()) {
            return nameOf(id, role);
        }
        const Rewrite::Step& step = makerOf(id);
        if (step.kind == Rewrite::Step::Kind::Literal) {
            const double number = step.values->front(); // torch.where makes a float32 of it.
            return std::isfinite(number) && std::abs(number) > FLT_MAX ? fail() : pythonNumber(number);
        }
        if (&step == &rewrite_.main()) {
            return call(step);
        }
        const OpKind kind = step.schema.meaning.kind;
        if (kind == OpKind::Copy) {
            return keepsStrides_ ? fail() : value(argument(step, "src"), role);
        }
        // A user's `mask` is mostly true where a key is seen.
        const std::string first = value(step.arguments.front(), hides(step) ? "masked_out" : role);
        const auto second = [&] { return value(step.arguments.at(1), role); };
        switch (kind) {
        case OpKind::Contiguous:
            return keepsStrides_ || !role.empty() ? first + ".contiguous()" : first;
        case OpKind::T:
            return first + ".t()";
        case OpKind::Permute:
        case OpKind::Unsqueeze:
        case OpKind::Squeeze:
        case OpKind::ClampMin:
        case OpKind::Add:
        case OpKind::Mul:
            return fmt::format("{}.{}({})", first, step.schema.meaning.name, second());
        case OpKind::LogicalNot:
            return "~" + first;
        case OpKind::Where: {
            const std::string yes = second();
            const std::string no = value(step.arguments.at(2), role);
            return fmt::format("torch.where({}, {}, {}).to({}.dtype)", first, yes, no,
                               edit_.names.front().first);
        }
        case OpKind::Reshape: // Any other would hold the sizes of this one pass, or be right only for those.
            return step.results.front().shape.size() == 1 && isWeight(step.arguments.front().tensor())
                       ? first + ".flatten()"
                       : fail();
        default:
            return fail();
        }
    }

    std::string call(const Rewrite::Step& step) {
        static const std::map<std::string, std::string> roles{
            {"query", "q"}, {"key", "k"},  {"value", "v"}, {"attn_mask", "mask"}, {"input", "x"},
            {"self", "x"},  {"mat1", "a"}, {"mat2", "b"},  {"batch1", "a"},       {"batch2", "b"}};
        const OpKind kind = step.schema.meaning.kind;
        const bool isNorm = kind == OpKind::LayerNorm || kind == OpKind::RmsNorm;
        std::vector<std::string> parts;
        std::vector<std::string> keywords;
        for (std::size_t place = 0; place < step.arguments.size(); ++place) {
            const std::string& name = step.schema.arguments[place];
            if (isUsual(step, name)) {
                continue;
            }
            const std::string role = name == "self" && isProductWithSum(kind) ? "bias"
                                     : roles.contains(name)                   ? roles.at(name)
                                                                              : name;
            // The same lines may normalise other sizes in another layer, or in another call.
            const std::string text =
                name == "normalized_shape"
                    ? fmt::format("{}.shape[-{}:]", parts.at(0), step.arguments[place].integers().size())
                    : value(step.arguments[place], role);
            const bool isPositional = isNorm ? place == 0 || name == "normalized_shape"
                                             : step.arguments[place].tensor() && name != "attn_mask";
            (isPositional ? parts : keywords)
                .push_back(isPositional ? text : fmt::format("{}={}", name, text));
        }
        // The weight and the bias read better before eps.
        std::ranges::stable_partition(keywords, [](const std::string& each) {
            return !each.starts_with("eps=") && !each.starts_with("scale=");
        });
        parts.insert(parts.end(), keywords.begin(), keywords.end());
        return fmt::format("{}.{}({})", isFunctional(kind) ? "F" : "torch", shortName(step.schema.name),
                           join(parts, ", "));
    }

    /// Whether the function would take that value by itself.
    [[nodiscard]] bool isUsual(const Rewrite::Step& step, const std::string& name) const {
        const Value& given = argument(step, name);
        if (name == "scale") {
            const auto width =
                static_cast<double>(rewrite_.type(argument(step, "query").tensor()).shape.back());
            return std::abs((given.number().value_or(0) * std::sqrt(width)) - 1) < 1e-7;
        }
        return given.isNone() || (given.as<std::string>() != nullptr && *given.as<std::string>() == "none");
    }

    const Stage& stage_;
    const Graph& graph_;
    const Match& match_;
    const Rewrite& rewrite_;
    SourceEdit edit_;
    std::set<SiteId> kept_; ///< The lines that make the tensors that are named.
    bool keepsStrides_ = false;
    bool fails_ = false;
};

} // namespace

bool isIdentifier(std::string_view name) {
    return !name.empty() && std::isdigit(static_cast<unsigned char>(name.front())) == 0 &&
           std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

std::shared_ptr<const SourceEdit> spell(const Stage& stage, const Match& match) {
    const Rewrite& rewrite = match.forSource ? *match.forSource : match.rewrite;
    const OpKind kind = match.rewrite.main().schema.meaning.kind;
    if ((!isFunctional(kind) && !isProductWithSum(kind)) || rewrite.replacements().size() != 1 ||
        match.hoisted || std::ranges::any_of(match.ops, [&](NodeId op) { return !stage.recorded[op]; })) {
        return nullptr;
    }
    return Speller(stage, match, rewrite).spell();
}

} // namespace fusescope
