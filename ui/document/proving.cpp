#include "ui/document/proving.h"

#include "graph/core/files.h"
#include "graph/export/fusion_json.h"
#include "graph/fusion/plan/groups.h"

#include "graph/core/text.h"
#include <QDate>
#include <QFile>
#include <QRegularExpression>
#include <QThread>
#include <fmt/format.h>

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
    Request model = storedModel(opened);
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
                    "Name the model itself, or call fusescope.fuse(model, args) in that program.");
    }
    stored->python = opened.request.python; // Never a program that a file names.
    stored->timeout = opened.request.timeout;
    return *stored;
}

std::string machineText(const Request& model) {
    static const QRegularExpression name(R"(model name\s*:\s*(.+))");
    QFile processors("/proc/cpuinfo");
    const QString found =
        processors.open(QIODevice::ReadOnly) ? name.match(processors.read(4096)).captured(1) : "";
    return fmt::format(
        "{}, {}{}, {}",
        (found.isEmpty() ? QSysInfo::currentCpuArchitecture() : found.simplified()).toStdString(),
        plural(static_cast<std::size_t>(QThread::idealThreadCount()), "core"),
        model.device == "cpu" ? "" : ", on " + model.device,
        QDate::currentDate().toString(Qt::ISODate).toStdString());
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
                               plan,
                               options.times || options.onlyFaster,
                               options.onlyFaster,
                               !options.save.empty(),
                               {},
                               {},
                               options.portable,
                               options.dynamic});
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
