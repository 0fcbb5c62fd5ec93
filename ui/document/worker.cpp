#include "ui/document/worker.h"

#include "embedded/startWorker.h"
#include "graph/analysis/axes.h"
#include "graph/api/layout_helper.h"
#include "graph/core/files.h"
#include "graph/core/fsr_reader.h"
#include "graph/core/fsr_writer.h"
#include "graph/core/text.h"
#include "ui/document/programs.h"

#include <QElapsedTimer>
#include <QProcess>
#include <QScopeGuard>
#include <QTemporaryDir>

#include <csignal>
#include <cstring>
#include <fmt/format.h>

namespace fusescope {
namespace {

void checkOptions(const Source& source, const Request& request, bool hasInputFiles) {
    std::ranges::for_each(request.dims, checkDimsSyntax);
    if (request.pretrained && source.kind != Source::Kind::Torchvision && source.kind != Source::Kind::Timm &&
        source.kind != Source::Kind::HuggingFace) {
        throw UsageError("--pretrained is for torchvision:, timm: and hf: models.",
                         "Load a file with --weights instead.");
    }
    if (source.kind == Source::Kind::Example &&
        (hasInputFiles || !request.weights.empty() || request.device != "cpu")) {
        throw UsageError("The built-in examples run on the CPU, and take no weights or input files.",
                         "Give an input shape, or nothing.");
    }
    if (!request.weights.empty()) {
        readFile(request.weights, 1);
    }
}

WorkOrder orderFor(const Source& source, const Request& request, std::optional<ProofRequest> proof) {
    WorkOrder order{.options = request,
                    .source = source,
                    .proof = std::move(proof),
                    .warmsIfShort = request.warmsIfShort && request.device != "meta"};
    std::ranges::transform(request.inputs, std::back_inserter(order.inputs), parseInput);
    const bool hasInputFiles =
        std::ranges::any_of(order.inputs, [](const InputSpec& spec) { return !spec.file.empty(); });
    checkOptions(source, request, hasInputFiles);
    // Python reads the tensor files, and holds many of the kernels for the meta device.
    const bool needsPython =
        hasInputFiles || request.device != "cpu" || !request.weights.empty() || !request.python.empty();
    order.isNative =
        source.kind == Source::Kind::Example || (source.kind == Source::Kind::TorchScript && !needsPython);
    order.facts = {{"model", source.title},
                   {dimsFact, join(request.dims, "\n")},
                   {requestFact, storedRequest(portable(request, false))}};
    return order;
}

/// Why a worker is gone, for when it did not say so itself.
Error explainDeath(const QProcess& process, bool timedOut, double timeout) {
    if (timedOut) {
        return {fmt::format("The model timed out: it was still running after {} s.", numberText(timeout)),
                "Raise --timeout, use a smaller input, or record shapes alone with --device meta.",
                ErrorCode::Options};
    }
    if (process.exitStatus() == QProcess::NormalExit) {
        return {fmt::format("The model ended its process with exit status {}.", process.exitCode()),
                "See what it printed, and remove the call that exits."};
    }
    if (process.exitCode() == SIGKILL) {
        return {"The model's process was killed, which usually means that memory ran out.",
                "Use a smaller input, or record shapes alone with --device meta.", ErrorCode::Options};
    }
    const char* name = sigabbrev_np(process.exitCode());
    return {fmt::format("The model crashed its process with signal {} (SIG{}).", process.exitCode(),
                        name != nullptr ? name : "?"),
            "The fault is in native code that the model calls. Run the model by itself to find it."};
}

void start(QProcess& process, bool inPython, const Request& request, const QString& folder) {
    if (inPython) {
        process.setProgram(request.python.empty() ? defaultPython() : QString::fromStdString(request.python));
        process.setArguments({"-u", "-c", embedded::startWorker, pythonPackageFolder(), folder,
                              QString::fromStdString(Mailbox(folder.toStdString()).events), sourceFolder(),
                              FUSESCOPE_VERSION});
    } else {
        process.setProgram(QString::fromStdString(helperProgram("fusescope-worker")));
        process.setArguments({folder});
    }
    if (std::error_code ignored; std::filesystem::is_directory(request.folder, ignored)) {
        process.setWorkingDirectory(QString::fromStdString(request.folder));
    }
    // LLVM's OpenMP threads spin for 200 ms between ops, which is ten times as slow on a busy machine.
    QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
    environment.insert("KMP_BLOCKTIME", environment.value("KMP_BLOCKTIME", "1"));
    process.setProcessEnvironment(environment);
    process.setProcessChannelMode(QProcess::MergedChannels);
    process.setStandardInputFile(QProcess::nullDevice());
    tieToCaller(process);
    process.start();
    if (!process.waitForStarted()) {
        throw Error(fmt::format("Cannot start {}: {}.", process.program().toStdString(),
                                process.errorString().toStdString()),
                    inPython && !request.python.empty() ? "Give --python the path of a Python program."
                                                        : "Build or install fusescope again.",
                    ErrorCode::Options);
    }
}

} // namespace

Worker::Worker(const Source& source, const Request& request, std::optional<ProofRequest> proof)
    : order_(orderFor(source, request, std::move(proof))), mailbox_(folder_.path().toStdString()) {
    if (!folder_.isValid()) {
        throw Error("Cannot make a temporary folder: " + folder_.errorString().toStdString(),
                    "Point TMPDIR at a folder that you can write to.");
    }
}

void Worker::run(const Progress& progress) {
    const Request& request = order_.options;
    mailbox_.post(order_);
    QProcess process;
    // The C++ worker starts sooner, but only records.
    const bool inPython = !order_.isNative || order_.proof;
    progress.stage(inPython ? "Starting Python" : "Starting");
    start(process, inPython, request, folder_.path());
    const auto cleanUp = qScopeGuard([&, id = process.processId()] { killGroup(process, id); });
    QElapsedTimer clock;
    clock.start();
    bool timedOut = false;
    for (bool running = true; running && !timedOut;) {
        running = process.state() != QProcess::NotRunning && !process.waitForFinished(25);
        if (const QByteArray printed = process.readAll(); !printed.isEmpty()) {
            progress.output(printed.toStdString());
        }
        mailbox_.poll(progress.stage);
        if (progress.stop.stop_requested()) {
            throw Stopped();
        }
        timedOut =
            running && request.timeout > 0 && static_cast<double>(clock.elapsed()) > request.timeout * 1000;
    }
    if (const std::optional<Error>& refusal = mailbox_.error()) {
        throw Error(*refusal);
    }
    death_ = explainDeath(process, timedOut, request.timeout);
}

std::string recordInWorker(const Source& source, const Request& request, const Progress& progress) {
    Worker worker(source, request);
    worker.run(progress);
    const std::filesystem::path& file = worker.mailbox().recording;
    std::string bytes = std::filesystem::exists(file) ? readFile(file) : "";
    if (const RecordingExtent extent = measureRecording(bytes); !extent.ended) {
        if (extent.wholeSize <= fsr::fileHeaderSize) {
            throw Error(worker.death());
        }
        bytes.resize(extent.wholeSize);
        bytes += FsrWriter::closingChunk(worker.death().what());
    }
    return bytes;
}

} // namespace fusescope
