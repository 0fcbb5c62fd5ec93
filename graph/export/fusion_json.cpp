#include "graph/export/fusion_json.h"

#include "graph/export/json_parts.h"

#include <cmath>

namespace fusescope {
namespace {

using json::Json;

Json finiteOrNull(std::optional<double> value) {
    return value && std::isfinite(*value) ? Json(*value) : Json();
}

Json checkJson(const Check* check) {
    if (check == nullptr) {
        return {};
    }
    const std::optional<Timing>& timing = check->timing;
    return {{"passed", check->passed},
            {"error", finiteOrNull(check->error)},
            {"speedup", timing ? finiteOrNull(timing->speedup) : Json()},
            {"error_float64", finiteOrNull(check->errorInFloat64)},
            {"error_perturbed", finiteOrNull(check->errorPerturbed)},
            {"error_other_inputs", finiteOrNull(check->errorOnOtherInputs)},
            {"note", json::orNull(check->note)},
            {"timing", timing ? Json{{"before", timing->before},
                                     {"after", timing->after},
                                     {"low", timing->low},
                                     {"high", timing->high},
                                     {"control", finiteOrNull(timing->control)},
                                     {"helps", timing->helps()}}
                              : Json()}};
}

Json candidateJson(std::size_t id, const Candidate& candidate, bool selected, const Check* check) {
    const Refusal refusal = candidate.refusal.value_or(Refusal());
    const auto range = [&](std::size_t at) {
        return candidate.ranges ? json::arrayOf(std::span(*candidate.ranges).subspan(at, 2), finiteOrNull)
                                : Json();
    };
    return {{"id", id},
            {"key", keyText(candidate.key)},
            {"rule", candidate.rule},
            {"ops", json::arrayOf(candidate.ops, json::idOf)},
            {"status", candidate.refusal ? "blocked" : "legal"},
            {"reason", json::orNull(refusal.reason)},
            {"selected", selected},
            {"runnable", candidate.runnable},
            {"bytes_saved", json::countOf(candidate.bytesSaved)},
            {"verified", checkJson(check)},
            {"ops_removed", candidate.opsRemoved},
            {"needs", candidate.needs},
            {"alternatives", candidate.alternatives},
            {"obstacle", json::idOf(refusal.obstacle)},
            {"caveat", json::orNull(candidate.caveat)},
            {"name", json::orNull(candidate.name)},
            {"range_before", range(0)},
            {"range_after", range(2)}};
}

Check checkFrom(const Json& json) {
    const auto optional = [](const Json& number) {
        return number.is_null() ? std::nullopt : std::optional<double>(number);
    };
    Check check{json.at("passed"), optional(json.at("error")).value_or(HUGE_VAL),
                optional(json.at("error_float64")), optional(json.at("error_perturbed")),
                json.at("note").is_null() ? "" : json.at("note").get<std::string>()};
    check.errorOnOtherInputs = optional(json.at("error_other_inputs"));
    if (const Json& timing = json.at("timing"); !timing.is_null()) {
        check.timing = {timing.at("before"), timing.at("after"), json.at("speedup"),
                        timing.at("low"),    timing.at("high"),  optional(timing.at("control"))};
    }
    return check;
}

} // namespace

void writeFusionsJson(Output& out, const Fusions& fusions, const Plan& plan, const Proof* proof) {
    const Plan& chosen = proof != nullptr ? proof->plan : plan;
    out += "{\"candidates\":";
    json::writeArray(out, fusions.candidates, [&](const Candidate& candidate) {
        return candidateJson(fusions.positions.at(candidate.key), candidate, chosen.contains(candidate.key),
                             proof != nullptr ? proof->checkOf(candidate) : nullptr);
    });
    out += ",\n \"plan\":";
    out += json::text({{"ops_before", fusions.opsBefore},
                       {"ops_after", fusions.opsAfter(chosen)},
                       {"verified", checkJson(proof != nullptr ? &proof->whole : nullptr)},
                       {"ops_after_runnable", fusions.opsAfter(runnablePart(fusions, chosen))},
                       {"fusions_run", proof != nullptr ? Json(proof->fusionsRun) : Json()},
                       {"replayed_exactly", proof != nullptr ? Json(proof->replayedExactly) : Json()},
                       {"lowering", proof != nullptr ? json::arrayOf(proof->lowering,
                                                                     [](const PassReport& each) {
                                                                         return Json{{"pass", each.pass},
                                                                                     {"effect", each.effect}};
                                                                     })
                                                     : Json()},
                       {"saving", proof != nullptr && proof->saving
                                      ? Json{{"route", json::orNull(proof->saving->route)},
                                             {"refusal", json::orNull(proof->saving->refusal)},
                                             {"sizes", proof->saving->sizes}}
                                      : Json()},
                       {"unsettled_rules", fusions.unsettled}});
    out += "}\n";
}

Proof readProof(std::string_view text) {
    const Json report = Json::parse(text);
    Proof proof{.whole = checkFrom(report.at("plan").at("verified")),
                .replayedExactly = report.at("plan").at("replayed_exactly"),
                .fusionsRun = report.at("plan").at("fusions_run")};
    if (const Json& saving = report.at("plan").at("saving"); !saving.is_null()) {
        const auto field = [&](const char* key) {
            return saving.at(key).is_null() ? "" : saving.at(key).get<std::string>();
        };
        proof.saving = {field("route"), field("refusal"), saving.at("sizes")};
    }
    for (const Json& each : report.at("plan").at("lowering")) {
        proof.lowering.push_back({each.at("pass"), each.at("effect")});
    }
    for (const Json& candidate : report.at("candidates")) {
        const CandidateKey key = parseKey(candidate.at("key").get<std::string>());
        if (candidate.at("selected").get<bool>()) {
            proof.plan.insert(key);
        }
        if (!candidate.at("verified").is_null()) {
            proof.candidates[key] = checkFrom(candidate.at("verified"));
        }
    }
    return proof;
}

} // namespace fusescope
