#include "recorder/worker/job.h"

#include <nlohmann/json.hpp>

namespace fusescope {
namespace {

std::string line(const nlohmann::json& event) {
    return event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

} // namespace

Job::Job(std::filesystem::path given) : folder(std::move(given)), events_(folder / "events.jsonl") {
    const auto request = nlohmann::json::parse(readFile(folder / "request.json"));
    request.at("kind").get_to(kind);
    request.at("location").get_to(location);
    request.at("seed").get_to(seed);
    request.at("facts").get_to(facts);
    request.at("statistics").get_to(statistics);
    request.at("repeat").get_to(repeat);
    if (const nlohmann::json& asked = request.at("proof"); !asked.is_null()) {
        proof = ProofRequest{.rules = rulesNamed(asked.at("rules")),
                             .plan = Plan(),
                             .times = asked.at("time"),
                             .onlyFaster = asked.at("only_faster")};
        for (const std::string key : asked.at("plan")) {
            proof->plan->insert(parseKey(key));
        }
        for (const auto& group : asked.at("groups")) {
            const std::vector<std::size_t> ids = group.at(1);
            const std::vector<NodeId> ops(ids.begin(), ids.end());
            proof->groups.push_back({group.at(0), {ops.begin(), ops.end()}});
        }
        asked.at("save").get_to(saves);
    }
    if (!request.at("training").is_null()) {
        training = request.at("training").get<bool>();
    }
    for (const auto& input : request.at("inputs")) {
        inputs.push_back({input.at("name"), input.at("shape"), input.at("dtype")});
    }
}

void Job::stage(const std::string& text) {
    events_.append(line({{"stage", text}}));
}

void Job::report(const Error& error) {

    events_.append(line({{"cause", error.cause()},
                         {"next", error.nextStep()},
                         {"code", errorCodeNames.at(static_cast<std::size_t>(error.code()))}}));
}

} // namespace fusescope
