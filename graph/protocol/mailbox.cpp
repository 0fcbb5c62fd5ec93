#include "graph/protocol/mailbox.h"

#include "graph/core/text.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <fstream>

namespace fusescope {
namespace {

void appendEvent(const std::filesystem::path& file, const nlohmann::json& event) {
    std::ofstream(file, std::ios::app)
        << event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
}

} // namespace

Mailbox::Mailbox(const std::filesystem::path& folder)
    : events(folder / "events.jsonl"), recording(folder / "recording.fsr"), expected(folder / "expected.fsr"),
      proof(folder / "proof.json"), fusedModel(folder / "fused.pt2"), order_(folder / "order.json"),
      filesRead_(folder / "read") {}

void Mailbox::post(const WorkOrder& order) {
    eventsRead_ = 0;
    error_.reset();
    writeFile(order_, orderText(order));
    writeFile(events, "");
    writeFile(filesRead_, "");
}

void Mailbox::poll(const StageListener& listener) {
    std::string fresh = readFile(events, std::string::npos, eventsRead_);
    fresh.erase(fresh.rfind('\n') + 1); // A line that is not whole yet.
    eventsRead_ += fresh.size();
    for (const std::string& line : split(fresh, '\n')) {
        const auto event = nlohmann::json::parse(line, nullptr, false);
        if (event.contains("stage")) {
            listener(event.at("stage"));
        } else if (event.contains("cause")) {
            error_.emplace(event.at("cause"), event.at("next"),
                           errorCodeNamed(event.at("code").get<std::string>()));
        }
    }
}

FileSet Mailbox::filesRead() const {
    const std::vector<std::string> paths = split(readFile(filesRead_), '\0');
    return {paths.begin(), paths.end()};
}

WorkOrder Mailbox::order() const {
    return parseOrder(readFile(order_));
}

void Mailbox::reportStage(const std::string& stage) const {
    appendEvent(events, {{"stage", stage}});
}

void Mailbox::reportFilesRead(const std::vector<std::string>& paths) const {
    std::string text;
    for (std::error_code ignored; const std::string& path : paths) {
        text += std::filesystem::absolute(path, ignored).string() + '\0';
    }
    std::ofstream(filesRead_, std::ios::app) << text;
}

void Mailbox::reportError(const Error& error) const {
    appendEvent(events,
                {{"code", codeName(error.code())}, {"cause", error.cause()}, {"next", error.nextStep()}});
}

} // namespace fusescope
