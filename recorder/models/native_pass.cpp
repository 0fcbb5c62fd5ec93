#include "recorder/models/native_pass.h"

#include "graph/analysis/passes.h"
#include "graph/core/fsr_reader.h"
#include "recorder/models/native_model.h"

#include <chrono>
#include <fmt/format.h>

namespace fusescope {

void recordNatively(const Mailbox& mailbox) {
    const WorkOrder order = mailbox.order();

    mailbox.reportStage("Loading the model");
    const NativeModel model = NativeModel::load(order);
    mailbox.reportStage("Recording");
    const auto start = std::chrono::steady_clock::now();
    const Recording first = model.record({.streamTo = mailbox.recording,
                                          .facts = order.facts,
                                          .statistics = order.options.statistics,
                                          .backward = order.options.backward,
                                          .sketches = order.options.values});
    const std::size_t repeat =
        order.passesAfter(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    if (!first.error().empty() || repeat == 0) {
        return;
    }
    std::vector<std::string> warm;
    while (warm.size() < repeat) {
        mailbox.reportStage(fmt::format("Repeating, {} of {}", warm.size() + 1, repeat));
        warm.push_back(model.record({.backward = order.options.backward}).bytes());
    }
    const std::string bytes = readFile(mailbox.recording);
    try {
        writeFile(mailbox.recording, bytes + warmTimesChunk(readRecording(bytes, "the recording"), warm));
    } catch (const Error&) {
        if (order.options.repeat > 0) { // Otherwise nobody asked, and the times stay cold.
            throw;
        }
    }
}

} // namespace fusescope
