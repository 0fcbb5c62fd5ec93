#include "recorder/worker/job.h"

#include <nlohmann/json.hpp>

namespace fusescope {
namespace {

std::string line(const nlohmann::json& event) {
    return event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

} // namespace

Job::Job(const std::filesystem::path& folder)
    : recording(folder / "recording.fsr"), events_(folder / "events.jsonl") {
    const auto request = nlohmann::json::parse(readFile(folder / "request.json"));
    request.at("kind").get_to(kind);
    request.at("location").get_to(location);
    request.at("seed").get_to(seed);
    request.at("facts").get_to(facts);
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
    const bool aboutInputs = dynamic_cast<const InputError*>(&error) != nullptr;
    events_.append(line({{"cause", error.cause()}, {"next", error.nextStep()}, {"inputs", aboutInputs}}));
}

} // namespace fusescope
