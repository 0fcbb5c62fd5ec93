#include "graph/export/plan_file.h"

#include "graph/core/error.h"
#include "graph/export/proof_json.h"

#include <fmt/format.h>

namespace fusescope {
namespace {

using json::Json;

constexpr unsigned format = 1;
constexpr auto switches =
    std::to_array<std::pair<const char*, bool ViewOptions::*>>({{"fold", &ViewOptions::fold},
                                                                {"hide_views", &ViewOptions::hideViews},
                                                                {"tensors", &ViewOptions::tensorNodes},
                                                                {"hide_params", &ViewOptions::hideParams},
                                                                {"left_to_right", &ViewOptions::sideways}});

/// By entry, its ops in order. None if the recording lacks one of them.
std::vector<std::vector<RecordedId>> locate(const std::vector<PlanFile::Entry>& entries, const Graph& graph) {
    std::map<OpName, RecordedId> wanted;
    for (const PlanFile::Entry& entry : entries) {
        std::ranges::for_each(entry.ops, [&](const OpName& name) { wanted[name]; });
    }
    if (!wanted.empty()) {
        const OpNames names(graph);
        for (const NodeId op : graph.ops()) {
            if (const auto found = wanted.find(names.of(RecordedId(op))); found != wanted.end()) {
                found->second = RecordedId(op);
            }
        }
    }
    std::vector<std::vector<RecordedId>> located;
    for (const PlanFile::Entry& entry : entries) {
        std::set<RecordedId> ops;
        std::ranges::for_each(entry.ops, [&](const OpName& name) { ops.insert(wanted.at(name)); });
        located.emplace_back(ops.contains({}) ? ops.end() : ops.begin(), ops.end());
    }
    return located;
}

/// The groups under their names, or the other entries under their rules'.
std::vector<Group> located(std::vector<PlanFile::Entry> entries, const Graph& recording, bool areGroups) {
    std::erase_if(entries,
                  [&](const PlanFile::Entry& entry) { return (entry.rule == groupLabel) != areGroups; });
    std::vector<Group> groups;
    for (auto entry = entries.begin(); std::vector<RecordedId>& ops : locate(entries, recording)) {
        groups.push_back({areGroups ? entry->name : entry->rule, std::move(ops)});
        ++entry;
    }
    std::erase_if(groups, [](const Group& group) { return group.ops.empty(); });
    return groups;
}

/// Reads the members of one object, and says where in the file a wrong one is.
class Fields {
public:
    Fields(const Json& object, std::string where) : object_(object), where_(std::move(where)) {
        if (!object.is_object()) {
            throw std::invalid_argument(where_ + " must be an object");
        }
    }

    [[nodiscard]] std::string text(const char* key, std::optional<std::string> otherwise = {}) const {
        return otherwise && !has(key) ? *otherwise : at(key, &Json::is_string, "text").get<std::string>();
    }
    [[nodiscard]] std::uint32_t count(const char* key) const {
        const std::uint64_t number =
            has(key) ? at(key, &Json::is_number_unsigned, "a whole number from 0 up").get<std::uint64_t>()
                     : 0;
        return static_cast<std::uint32_t>(std::min<std::uint64_t>(number, ViewOptions::allDepths));
    }
    [[nodiscard]] bool flag(const char* key, bool otherwise) const {
        return has(key) ? at(key, &Json::is_boolean, "true or false").get<bool>() : otherwise;
    }
    [[nodiscard]] const Json& list(const char* key) const { return at(key, &Json::is_array, "a list"); }
    [[nodiscard]] std::vector<Fields> objects(const char* key) const {
        std::vector<Fields> items;
        for (const Json& item : list(key)) {
            items.emplace_back(item, fmt::format("item {} of '{}' in {}", items.size() + 1, key, where_));
        }
        return items;
    }
    /// Empty if there is no such member.
    [[nodiscard]] std::vector<std::string> names(const char* key) const {
        std::vector<std::string> items;
        for (const Json& item : has(key) ? list(key) : Json::array()) {
            items.push_back(item.is_string() ? item.get<std::string>()
                                             : throw std::invalid_argument(
                                                   fmt::format("'{}' must be a list of names", key)));
        }
        return items;
    }
    [[nodiscard]] bool has(const char* key) const {
        return object_.contains(key) && !object_.at(key).is_null();
    }

private:
    const Json& at(const char* key, bool (Json::*fits)() const noexcept, const char* kind) const {
        if (!has(key) || !(object_.at(key).*fits)()) {
            throw std::invalid_argument(fmt::format("'{}' in {} must be {}", key, where_, kind));
        }
        return object_.at(key);
    }

    const Json& object_;
    std::string where_;
};

ViewOptions viewFrom(const Fields& fields) {
    ViewOptions view;
    view.depth = fields.has("depth") ? std::optional(fields.count("depth")) : std::nullopt;
    for (const auto& [key, member] : switches) {
        view.*member = fields.flag(key, view.*member);
    }
    const auto* by = std::ranges::find(colourByNames, fields.text("color_by", "category"));
    view.colourBy =
        by == colourByNames.end() ? ColourBy::Category : static_cast<ColourBy>(by - colourByNames.begin());
    view.openPatterns = fields.names("open");
    view.closePatterns = fields.names("close");
    for (const Fields& layer : fields.has("layers") ? fields.objects("layers") : std::vector<Fields>()) {
        view.opened[{layer.text("layer"), layer.count("call")}] = layer.flag("open", true);
        if (layer.has("inside")) {
            view.openedWhole[{layer.text("layer"), layer.count("call")}] = layer.flag("inside", true);
        }
    }
    return view;
}

Json viewJson(const ViewOptions& view) {
    Json json{{"depth", view.depth ? Json(*view.depth) : Json()},
              {"color_by", colourByNames.at(static_cast<std::size_t>(view.colourBy))}};
    for (const auto& [key, member] : switches) {
        json[key] = view.*member;
    }
    json["open"] = view.openPatterns;
    json["close"] = view.closePatterns;
    json["layers"] = json::arrayOf(view.opened, [&](const auto& entry) {
        Json layer{{"layer", entry.first.first}, {"call", entry.first.second}, {"open", entry.second}};
        if (view.openedWhole.contains(entry.first)) {
            layer["inside"] = view.openedWhole.at(entry.first);
        }
        return layer;
    });
    return json;
}

PlanFile planFrom(const Json& json, const std::string& fileName) {
    const Fields fields(json, "the plan");
    if (const std::uint32_t version = fields.count("format"); version > format) {
        throw Error(fmt::format("{} is a plan of format {}, and this fusescope reads up to format {}.",
                                fileName, version, format),
                    "Update fusescope.");
    }
    PlanFile file;
    for (const Fields& given : fields.objects("fusions")) {
        PlanFile::Entry& entry = file.entries.emplace_back(given.text("rule"), given.text("name", ""));
        entry.chosen = given.flag("chosen", true);
        for (const Fields& op : given.objects("ops")) {
            entry.ops.push_back({op.text("layer"), op.count("call"), op.count("position"), op.text("op")});
        }
        if (entry.ops.empty()) {
            throw std::invalid_argument(fmt::format("item {} of 'fusions' has no ops", file.entries.size()));
        }
    }
    file.rules = fields.names("rules");
    if (fields.has("view")) {
        file.view = viewFrom({json.at("view"), "'view'"});
    }
    if (fields.has("measured")) {
        file.measured = keptProofFrom(json.at("measured"));
    }
    return file;
}

} // namespace

PlanFile PlanFile::of(const Graph& recording, const Fusions& fusions, const Plan& plan) {
    PlanFile file{filterFor(fusions.rules)};
    const OpNames names(recording);
    for (std::size_t index = 0; index < fusions.candidates.size(); ++index) {
        if (const Candidate& candidate = fusions.candidates[index];
            plan.contains(candidate.key) || index >= fusions.firstGroup()) {
            file.entries.push_back({candidate.rule, candidate.name, {}, plan.contains(candidate.key)});
            for (const RecordedId op : candidate.ops) {
                file.entries.back().ops.push_back(names.of(op));
            }
        }
    }
    return file;
}

PlanFile PlanFile::parse(std::string_view text, const std::string& fileName) {
    constexpr const char* next =
        "Fix that, or make the file again with: fusescope fuse SOURCE --save-plan FILE";
    try {
        return planFrom(json::parseWritten(text), fileName);
    } catch (const std::invalid_argument& problem) {
        throw Error(fmt::format("{} is not a plan: {}.", fileName, problem.what()), next);
    }
}

void PlanFile::write(Output& out) const {
    Json head{{"format", format}};
    if (!rules.empty()) {
        head["rules"] = rules;
    }
    if (view) {
        head["view"] = viewJson(*view);
    }
    if (measured) {
        head["measured"] = keptProofJson(*measured);
    }
    json::beginWith(out, head, "fusions");
    json::writeArray(out, entries, [](const Entry& entry) {
        Json json{{"rule", entry.rule}};
        if (entry.rule == groupLabel) {
            json["name"] = entry.name;
            json["chosen"] = entry.chosen;
        }
        json["ops"] = json::arrayOf(entry.ops, [](const OpName& name) {
            return Json{
                {"layer", name.layer}, {"call", name.call}, {"op", name.op}, {"position", name.position}};
        });
        return json;
    });
    out += "}\n";
}

std::vector<Group> PlanFile::groupsIn(const Graph& recording) const {
    return located(entries, recording, true);
}

std::vector<Group> PlanFile::matchesIn(const Graph& recording) const {
    return located(entries, recording, false);
}

Plan PlanFile::planIn(const Graph& recording, const Fusions& fusions,
                      std::vector<std::string>& misfits) const {
    std::multimap<NodeId, std::size_t> byLastOp;
    for (std::size_t index = 0; index < fusions.candidates.size(); ++index) {
        byLastOp.emplace(fusions.candidates[index].ops.back(), index);
    }
    Plan plan;
    auto entry = entries.begin();
    for (const std::vector<RecordedId>& ops : locate(entries, recording)) {
        const bool wasTried = entry->rule == groupLabel || std::ranges::count(fusions.rules, entry->rule) > 0;
        std::string fault = ops.empty() ? "the recording lacks its ops"
                            : wasTried  ? "the rule does not match those ops now"
                                        : "the rule is not among those that were tried";
        for (auto [at, end] = byLastOp.equal_range(ops.empty() ? RecordedId() : ops.back()); at != end;
             ++at) {
            const Candidate& candidate = fusions.candidates[at->second];
            if (candidate.rule == entry->rule && candidate.refusal && !fault.empty()) {
                fault = candidate.refusal->reason;
            } else if (candidate.rule == entry->rule && candidate.ops == ops) {
                fault.clear();
                if (entry->chosen) {
                    choose(plan, fusions, at->second, true);
                }
            }
        }
        if (!fault.empty()) {
            const OpName& first = entry->ops.front();
            misfits.push_back(
                fmt::format("{} at {} is left out: {}.", entry->rule,
                            first.layer.empty() ? std::string(shortName(first.op)) : first.layer, fault));
        }
        ++entry;
    }
    return plan;
}

} // namespace fusescope
