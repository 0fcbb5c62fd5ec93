#include "graph/export/proof_json.h"

#include "graph/core/error.h"

#include <array>
#include <cmath>
#include <set>

namespace fusescope {

using json::Json;

namespace {

std::optional<double> numberIfAny(const Json& number) {
    return number.is_null() ? std::nullopt : std::optional<double>(number);
}

/// The errors that a check may skip.
constexpr auto furtherErrors = std::to_array<std::pair<const char*, std::optional<double> Check::*>>(
    {{"error_float64", &Check::errorInFloat64},
     {"error_perturbed", &Check::errorPerturbed},
     {"error_other_inputs", &Check::errorOnOtherInputs}});

} // namespace

Json finiteOrNull(std::optional<double> value) {
    return value && std::isfinite(*value) ? Json(*value) : Json();
}

Json checkJson(const Check* check) {
    if (check == nullptr) {
        return {};
    }
    const std::optional<Timing>& timing = check->timing;
    Json all{{"passed", check->passed},
             {"error", finiteOrNull(check->error)},
             {"speedup", timing ? finiteOrNull(timing->speedup) : Json()},
             {"note", json::orNull(check->note)},
             {"kernel", json::orNull(check->kernel)},
             {"timing", timing ? Json{{"before", timing->before},
                                      {"after", timing->afterBySpeedup()},
                                      {"low", timing->low},
                                      {"high", timing->high},
                                      {"control", finiteOrNull(timing->control)},
                                      {"helps", timing->helps()}}
                               : Json()}};
    for (const auto& [name, field] : furtherErrors) {
        all[name] = finiteOrNull(check->*field);
        if (check->*field && all[name].is_null()) {
            all["not_finite"].push_back(name);
        }
    }
    return all;
}

Check checkFrom(const Json& json) {
    Check check{.passed = json.at("passed"),
                .error = numberIfAny(json.at("error")).value_or(HUGE_VAL),
                .note = json.at("note").is_null() ? "" : json.at("note").get<std::string>()};
    const auto notFinite = json.value("not_finite", std::set<std::string>());
    for (const auto& [name, field] : furtherErrors) {
        check.*field = notFinite.contains(name) ? HUGE_VAL : numberIfAny(json.at(name));
    }
    if (const Json kernel = json.value("kernel", Json()); !kernel.is_null()) {
        check.kernel = kernel;
    }
    if (const Json& timing = json.at("timing"); !timing.is_null()) {
        check.timing = {timing.at("before"), timing.at("after"), json.at("speedup"),
                        timing.at("low"),    timing.at("high"),  numberIfAny(timing.at("control"))};
    }
    return check;
}

void addWholeProof(Json& plan, const Proof* proof) {
    const auto passJson = [](const PassReport& each) {
        return Json{{"pass", each.pass}, {"effect", each.effect}};
    };
    plan["verified"] = checkJson(proof != nullptr ? &proof->whole : nullptr);
    plan["fusions_run"] = proof != nullptr ? Json(proof->fusionsRun) : Json();
    plan["replayed_exactly"] = proof != nullptr ? Json(proof->replayedExactly) : Json();
    plan["lowering"] = proof != nullptr ? json::arrayOf(proof->lowering, passJson) : Json();
    const auto noteJson = [](const auto& each) {
        return Json{{"op", json::idOf(each.first)}, {"runs", each.second}};
    };
    plan["lowered_ops"] = proof != nullptr ? json::arrayOf(proof->lowered, noteJson) : Json();
    const auto contestantJson = [](const Contestant& each) {
        return Json{{"name", each.name},
                    {"seconds", finiteOrNull(each.seconds)},
                    {"ready", finiteOrNull(each.ready)},
                    {"note", json::orNull(each.note)}};
    };
    if (proof != nullptr && !proof->contest.empty()) {
        plan["contest"] = json::arrayOf(proof->contest, contestantJson);
    }
    plan["kernels"] = proof != nullptr ? Json(proof->kernels) : Json();
    plan["kernels_delivered"] = proof != nullptr ? Json(proof->deliversKernels) : Json();
    plan["saving"] = proof != nullptr && proof->saving
                         ? Json{{"route", json::orNull(proof->saving->route)},
                                {"refusal", json::orNull(proof->saving->refusal)},
                                {"sizes", proof->saving->sizes},
                                {"arguments", json::orNull(proof->saving->arguments)}}
                         : Json();
}

Proof wholeProofFrom(const Json& plan) {
    Proof proof{.whole = checkFrom(plan.at("verified")),
                .replayedExactly = plan.at("replayed_exactly"),
                .fusionsRun = plan.at("fusions_run")};
    if (const Json& saving = plan.at("saving"); !saving.is_null()) {
        const auto field = [&](const char* key) {
            return saving.value(key, Json()).is_null() ? "" : saving.at(key).get<std::string>();
        };
        proof.saving = {field("route"), field("refusal"), saving.at("sizes"), field("arguments")};
    }
    for (const Json& each : plan.at("lowering")) {
        proof.lowering.push_back({each.at("pass"), each.at("effect")});
    }
    for (const Json& each : plan.value("lowered_ops", Json::array())) {
        proof.lowered[RecordedId(NodeId(each.at("op").get<std::size_t>()))] = each.at("runs");
    }
    for (const Json& each : plan.value("contest", Json::array())) {
        proof.contest.push_back({each.at("name"), numberIfAny(each.at("seconds")),
                                 numberIfAny(each.at("ready")),
                                 each.at("note").is_null() ? "" : each.at("note").get<std::string>()});
    }
    proof.kernels = plan.value("kernels", proof.kernels);
    proof.deliversKernels = plan.value("kernels_delivered", false);
    return proof;
}

Json keptProofJson(const KeptProof& kept) {
    Json json{{"recording", kept.recording},
              {"verified_on", kept.verifiedOn},
              {"timed_on", kept.timedOn},
              {"plan", json::arrayOf(kept.proof.plan.keys(), keyText)}};
    addWholeProof(json, &kept.proof);
    json["candidates"] = json::arrayOf(kept.proof.candidates, [](const auto& entry) {
        return Json{{"key", keyText(entry.first)}, {"verified", checkJson(&entry.second)}};
    });
    return json;
}

KeptProof keptProofFrom(const Json& json) {
    constexpr const char* damaged = "'measured' is not as fusescope wrote it, and can be deleted";
    try {
        KeptProof kept{wholeProofFrom(json), json.at("recording"), json.at("verified_on"),
                       json.at("timed_on")};
        for (const Json& key : json.at("plan")) {
            kept.proof.plan.insert(parseKey(key.get<std::string>()));
        }
        for (const Json& each : json.at("candidates")) {
            kept.proof.candidates[parseKey(each.at("key").get<std::string>())] =
                checkFrom(each.at("verified"));
        }
        return kept;
    } catch (const Json::exception&) {
        throw std::invalid_argument(damaged);
    } catch (const UsageError&) {
        throw std::invalid_argument(damaged);
    }
}

} // namespace fusescope
