#include "ui/document/worker.h"

#include "graph/analysis/axes.h"
#include "graph/api/layout_helper.h"
#include "graph/core/files.h"
#include "graph/core/fsr_reader.h"
#include "graph/core/fsr_writer.h"
#include "graph/core/text.h"
#include "ui/document/programs.h"

#include <QElapsedTimer>
#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <QProcess>
#include <QScopeGuard>
#include <QTemporaryDir>

#include <csignal>
#include <cstring>
#include <format>

namespace fusescope {
namespace {

/// Our package comes last on the path, so that one installed for this Python wins. The current
/// folder is taken off until the model is imported, so that a file there cannot shadow torch.
constexpr const char* startPython = R"(
import json, os, shlex, sys
ours, job, source, version = sys.argv[1:]
sys.path = [folder for folder in sys.path if folder and os.path.realpath(folder) != ours] + [ours]
try:
    if sys.version_info < (3, 11):
        raise ImportError("it needs Python 3.11 or later")
    import fusescope._worker
    if fusescope.__version__ != version:
        raise ImportError("it has version %s, and this is %s" % (fusescope.__version__, version))
except ImportError as error:
    cause = "%s cannot import fusescope: %s" % (sys.executable, str(error).partition("\n")[0])
    words = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps", "--force-reinstall", source]
    step = "Build it for that Python's torch: " + " ".join(map(shlex.quote, words))
    if sys.version_info < (3, 11) or error.name in ("torch", "numpy"):
        step = "Name a Python from 3.11 on that has torch and numpy with --python, or leave it out."
    with open(job + "/events.jsonl", "a") as events:
        print(json.dumps({"code": "options", "cause": cause, "next": step}), file=events)
    sys.exit(1)
fusescope._worker.main(job)
)";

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

QJsonObject requestJson(const Source& source, const Request& request, const std::vector<InputSpec>& specs) {
    QJsonArray inputs;
    for (const InputSpec& spec : specs) {
        QJsonArray shape;
        for (const qint64 size : spec.shape) {
            shape.append(size);
        }
        inputs.append(QJsonObject{{"name", QString::fromStdString(spec.name)},
                                  {"shape", shape},
                                  {"dtype", QString::fromStdString(spec.dtype)},
                                  {"file", QString::fromStdString(spec.file)}});
    }
    const QJsonObject facts{{"model", QString::fromStdString(source.title)},
                            {dimsFact, QString::fromStdString(join(request.dims, "\n"))},
                            {requestFact, QString::fromStdString(storedRequest(request, false))}};
    return QJsonObject{{"kind", QString::fromStdString(std::string(source.kindName()))},
                       {"location", QString::fromStdString(source.location)},
                       {"name", QString::fromStdString(source.name)},
                       {"inputs", inputs},
                       {"weights", QString::fromStdString(request.weights)},
                       {"device", QString::fromStdString(request.device)},
                       {"seed", static_cast<qint64>(request.seed)},
                       {"training", request.training ? QJsonValue(*request.training) : QJsonValue()},
                       {"pretrained", request.pretrained},
                       {"fast_path", request.fastPath},
                       {"trust", request.trust},
                       {"facts", facts},
                       {"statistics", request.statistics},
                       {"repeat", static_cast<qint64>(request.repeat)},
                       {"proof", QJsonValue()}};
}

/// Follows the file in which the worker reports its stages, and what stopped it.
class Events {
public:
    explicit Events(std::filesystem::path file) : file_(std::move(file)) { writeFile(file_, ""); }

    void poll(const Progress& progress) {
        const std::string fresh = readFile(file_, std::string::npos, offset_);
        const std::size_t whole = fresh.rfind('\n') + 1;
        offset_ += whole;
        for (const std::string& line : split(std::string_view(fresh).substr(0, whole), '\n')) {
            const QJsonObject event = QJsonDocument::fromJson(QByteArray::fromStdString(line)).object();
            if (event.contains("stage")) {
                progress.stage(event["stage"].toString().toStdString());
            } else if (event.contains("cause")) {
                refusal_ = event;
            }
        }
    }

    void throwIfRefused() const {
        if (refusal_.isEmpty()) {
            return;
        }
        const std::string cause = refusal_["cause"].toString().toStdString();
        const std::string next = refusal_["next"].toString().toStdString();
        const auto* code = std::ranges::find(errorCodeNames, refusal_["code"].toString().toStdString());
        throw Error(cause, next, static_cast<ErrorCode>(code - errorCodeNames.begin()));
    }

private:
    std::filesystem::path file_;
    std::size_t offset_ = 0;
    QJsonObject refusal_;
};

/// Why a worker is gone, for when it did not say so itself.
Error explainDeath(const QProcess& process, bool timedOut, double timeout) {
    if (timedOut) {
        return {std::format("The model timed out: it was still running after {} s.", numberText(timeout)),
                "Raise --timeout, use a smaller input, or record shapes alone with --device meta.",
                ErrorCode::Options};
    }
    if (process.exitStatus() == QProcess::NormalExit) {
        return {std::format("The model ended its process with exit status {}.", process.exitCode()),
                "See what it printed, and remove the call that exits."};
    }
    if (process.exitCode() == SIGKILL) {
        return {"The model's process was killed, which usually means that memory ran out.",
                "Use a smaller input, or record shapes alone with --device meta.", ErrorCode::Options};
    }
    const char* name = sigabbrev_np(process.exitCode());
    return {std::format("The model crashed its process with signal {} (SIG{}).", process.exitCode(),
                        name != nullptr ? name : "?"),
            "The fault is in native code that the model calls. Run the model by itself to find it."};
}

void start(QProcess& process, bool inPython, const Request& request, const QString& folder) {
    if (inPython) {
        process.setProgram(request.python.empty() ? defaultPython() : QString::fromStdString(request.python));
        process.setArguments(
            {"-u", "-c", startPython, pythonPackageFolder(), folder, sourceFolder(), FUSESCOPE_VERSION});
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
        throw Error(std::format("Cannot start {}: {}.", process.program().toStdString(),
                                process.errorString().toStdString()),
                    inPython && !request.python.empty() ? "Give --python the path of a Python program."
                                                        : "Build or install fusescope again.",
                    ErrorCode::Options);
    }
}

} // namespace

Workshop::Workshop(const Source& source, const Request& request, const Progress& progress)
    : request_(request), progress_(progress) {
    std::vector<InputSpec> specs(request.inputs.size());
    std::ranges::transform(request.inputs, specs.begin(), parseInput);
    const bool hasInputFiles =
        std::ranges::any_of(specs, [](const InputSpec& spec) { return !spec.file.empty(); });
    checkOptions(source, request, hasInputFiles);
    // Python reads the tensor files, and holds many of the kernels for the meta device.
    const bool needsPython =
        hasInputFiles || request.device != "cpu" || !request.weights.empty() || !request.python.empty();
    inPython_ = source.kind == Source::Kind::TorchScript ? needsPython : source.kind != Source::Kind::Example;
    job_ = requestJson(source, request, specs);
    if (!folder_.isValid()) {
        throw Error("Cannot make a temporary folder: " + folder_.errorString().toStdString(),
                    "Point TMPDIR at a folder that you can write to.");
    }
}

std::filesystem::path Workshop::file(const char* name) const {
    return folder_.filePath(name).toStdString();
}

bool Workshop::has(const char* name) const {
    std::error_code ignored;
    return std::filesystem::exists(file(name), ignored);
}

Error Workshop::run(const QJsonObject& changes) {
    QJsonObject job = job_;
    for (auto change = changes.begin(); change != changes.end(); ++change) {
        job[change.key()] = change.value();
    }
    writeFile(file("request.json"), QJsonDocument(job).toJson().toStdString());
    Events events(file("events.jsonl"));

    QProcess process;
    const bool inPython = inPython_ || job["kind"] == "program";
    progress_.stage(inPython ? "Starting Python" : "Starting");
    start(process, inPython, request_, folder_.path());
    const auto cleanUp = qScopeGuard([&, id = process.processId()] { killGroup(process, id); });
    QElapsedTimer clock;
    clock.start();
    bool timedOut = false;
    for (bool running = true; running && !timedOut;) {
        running = process.state() != QProcess::NotRunning && !process.waitForFinished(25);
        if (const QByteArray printed = process.readAll(); !printed.isEmpty()) {
            progress_.output(printed.toStdString());
        }
        events.poll(progress_);
        if (progress_.stop.stop_requested()) {
            throw Stopped();
        }
        timedOut =
            running && request_.timeout > 0 && static_cast<double>(clock.elapsed()) > request_.timeout * 1000;
    }
    events.throwIfRefused();
    return explainDeath(process, timedOut, request_.timeout);
}

std::string recordInWorker(const Source& source, const Request& request, const Progress& progress) {
    Workshop workshop(source, request, progress);
    const Error death = workshop.run();
    std::string bytes = workshop.has("recording.fsr") ? readFile(workshop.file("recording.fsr")) : "";
    if (const RecordingExtent extent = measureRecording(bytes); !extent.ended) {
        if (extent.wholeSize <= fsr::fileHeaderSize) {
            throw Error(death);
        }
        bytes.resize(extent.wholeSize);
        bytes += FsrWriter::closingChunk(death.what());
    }
    return bytes;
}

} // namespace fusescope
