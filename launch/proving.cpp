#include "launch/proving.h"

#include "graph/core/files.h"
#include "graph/export/fusion_json.h"
#include "graph/fusion/plan/groups.h"

#include "graph/core/text.h"
#include "launch/moving.h"
#include "system/linux.h"

#include <ctime>
#include <fmt/format.h>
#include <sys/utsname.h>
#include <thread>

namespace fusescope {
namespace {

void copyFile(const std::filesystem::path& from, const std::string& to) {
    constexpr std::size_t piece = 1U << 24U;
    writeFileWith(to, [&](Output& out) {
        for (std::size_t offset = 0; offset < std::filesystem::file_size(from); offset += piece) {
            out += readFile(from, piece, offset);
        }
    });
}

} // namespace

Request modelBehind(const Opened& opened) {
    if (opened.failure) {
        throw Error("The recording is partial, so there is no result to verify against.",
                    "Fix the model, and record it again.");
    }
    if (opened.graph->isTrainingStep()) {
        throw UsageError("Fusions are verified for inference, and this recording has a backward pass.",
                         "Record the model without --backward.");
    }
    Request model = storedModel(opened);
    try {
        static_cast<void>(identify(model.source));
    } catch (const Error& error) {
        throw Error(fmt::format("{} is a pass of {}, which is neither there nor beside the recording. {}",
                                opened.source.title, model.source, error.cause()),
                    "Put the model beside the recording, or name the model itself in the recording's place, "
                    "with the options that it was recorded with.");
    }
    model.trust = model.trust || !opened.wasRecordedNow();
    return model;
}

Request storedModel(const Opened& opened) {
    if (opened.wasRecordedNow()) {
        return opened.request;
    }
    std::optional<Request> stored = restoredRequest(opened.graph->fact(requestFact));
    if (!stored) {
        throw Error(opened.source.title + " was recorded from inside a program, so it names no model to run.",
                    "Name the model itself, or, if that program is in Python, call fusescope.fuse(model, "
                    "args) there.");
    }
    stored->python = opened.request.python; // Never a program that a file names.
    stored->timeout = opened.request.timeout;
    stored->outputs = opened.request.outputs;
    return followMove(*stored, opened.source.location);
}

std::string machineText(const Request& model) {
    utsname machine{};
    uname(&machine);
    const std::string processor = processorName();
    const std::time_t now = std::time(nullptr);
    std::tm today{};
    localtime_r(&now, &today);
    return fmt::format("{}, {}{}, {}-{:02}-{:02}", processor.empty() ? &machine.machine[0] : processor,
                       plural(std::thread::hardware_concurrency(), "core"),
                       model.device == "cpu" ? "" : ", on " + model.device, today.tm_year + 1900,
                       today.tm_mon + 1, today.tm_mday);
}

std::vector<std::string> substitutesIn(const Opened& opened, const Request& model) {
    std::vector<std::string> warnings;
    const auto compare = [&](const std::string& was, const std::string& now) {
        if (was != now) {
            warnings.push_back(fmt::format("{} is gone, so {} is used in its place.", was, now));
        }
    };
    if (const std::optional<Request> stored =
            opened.wasRecordedNow() ? std::nullopt : restoredRequest(opened.graph->fact(requestFact))) {
        compare(stored->weights, model.weights);
        for (std::size_t i = 0; i < std::min(stored->inputs.size(), model.inputs.size()); ++i) {
            compare(stored->inputs[i], model.inputs[i]);
        }
    }
    return warnings;
}

std::string randomWeightsWarning(const Request& model) {
    using enum Source::Kind;
    const Source::Kind kind = identify(model.source).kind;
    const bool isNamed = kind == Torchvision || kind == Timm || kind == HuggingFace || kind == Example;
    return isNamed && !model.pretrained && model.weights.empty()
               ? fmt::format("{} has random weights, so the saved model predicts nothing.", model.source)
               : "";
}

Proof proveInWorker(const Opened& opened, const Request& model, const Fusions& fusions, const Plan& plan,
                    const ProofOptions& options, const Progress& progress) {
    if (!options.save.empty()) {
        requireWritable(options.save);
    }
    const Source source = identify(model.source);
    if (source.kind == Source::Kind::Recording) {
        throw Error(model.source + " is a recording, and no model.", "Name the model itself.");
    }
    Worker worker(source, model,
                  ProofRequest{filterFor(fusions.rules),
                               fusions.groups,
                               plan.keys(),
                               options.times || options.onlyFaster,
                               options.onlyFaster,
                               !options.save.empty(),
                               {},
                               {},
                               options.portable,
                               options.dynamic,
                               options.kernels,
                               !options.save.empty(),
                               fusions.adopted});
    const Mailbox& mailbox = worker.mailbox();
    writeFile(mailbox.expected, opened.bytes);
    worker.run(progress);
    if (!std::filesystem::exists(mailbox.proof)) {
        throw Error(worker.death());
    }
    const Proof proof = readProof(readFile(mailbox.proof));
    if (std::filesystem::exists(mailbox.fusedModel)) {
        copyFile(mailbox.fusedModel, options.save);
    }
    return proof;
}

} // namespace fusescope
