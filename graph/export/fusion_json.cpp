#include "graph/export/fusion_json.h"

#include "graph/export/proof_json.h"
#include "graph/fusion/plan/advice.h"

namespace fusescope {
namespace {

using json::Json;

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

void addEdit(Json& candidate, const std::optional<SourceEdit>& edit) {
    constexpr std::array kinds{"expression", "setup", "switch"};
    candidate["edit"] = edit ? Json(edit->code) : Json();
    candidate["edit_kind"] = edit ? Json(kinds.at(static_cast<std::size_t>(edit->kind))) : Json();
    Json& names = candidate["edit_names"] = edit ? Json::object() : Json();
    for (const auto& [name, node] : edit.value_or(SourceEdit()).names) {
        names[name] = json::idOf(node);
    }
}

} // namespace

void writeFusionsJson(Output& out, const Graph& recording, const Fusions& fusions, const Plan& plan,
                      const Proof* proof) {
    const Plan& chosen = proof != nullptr ? proof->plan : plan;
    Adviser adviser(recording);
    const std::optional<Compiled> compiled = Compiled::of(recording);
    out += "{\"candidates\":";
    json::writeArray(out, fusions.candidates, [&](const Candidate& candidate) {
        Json json = candidateJson(fusions.keys->positions.at(candidate.key), candidate,
                                  chosen.contains(candidate.key),
                                  proof != nullptr ? proof->checkOf(candidate) : nullptr);
        json["source"] = json::orNull(linesOf(recording, candidate));
        if (compiled) {
            json["inductor"] =
                coverageNames.at(static_cast<std::size_t>(compiled->coverageOf(candidate.ops)));
        }
        addEdit(json, adviser.editFor(candidate));
        json["edit_caution"] =
            json::orNull(adviser.cautionFor(fusions, fusions.keys->positions.at(candidate.key)));
        return json;
    });
    out += ",\n \"plan\":";
    Json whole{{"ops_before", fusions.opsBefore},
               {"ops_after", fusions.opsAfter(chosen)},
               {"ops_after_runnable", fusions.opsAfter(runnablePart(fusions, chosen))}};
    addWholeProof(whole, proof);
    whole["unsettled_rules"] = fusions.unsettled;
    out += json::text(whole);
    out += "}\n";
}

Proof readProof(std::string_view text) {
    const Json report = Json::parse(text);
    Proof proof = wholeProofFrom(report.at("plan"));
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
