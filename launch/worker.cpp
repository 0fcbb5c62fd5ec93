#include "launch/worker.h"

#include "embedded/startWorker.h"
#include "graph/analysis/axes.h"
#include "graph/core/files.h"
#include "graph/core/fsr_reader.h"
#include "graph/core/fsr_writer.h"
#include "graph/core/text.h"
#include "launch/environments.h"
#include "launch/installation.h"

#include <csignal>
#include <fmt/format.h>
#include <sys/wait.h>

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
        (hasInputFiles || !request.weights.empty() || !request.kwargs.empty() || request.device != "cpu")) {
        throw UsageError("The built-in examples run on the CPU, and take no weights, input files or --kwarg.",
                         "Give an input shape, or nothing.");
    }
    if (std::error_code ignored;
        !request.weights.empty() && !std::filesystem::is_directory(request.weights, ignored)) {
        readFile(request.weights, 1);
    }
    const bool isBuilt = source.kind == Source::Kind::Example || source.kind == Source::Kind::TorchScript ||
                         source.kind == Source::Kind::Export;
    if (request.compile && isBuilt) {
        throw UsageError(fmt::format("torch.compile takes a Python model, and {} is not one.", source.title),
                         "Name the model's own code instead.");
    }
    if (request.values && request.device == "meta") {
        throw UsageError("Tensors on the meta device have no values to compare.", "Use another device.");
    }
    checkSettings(request);
    if (!request.init.empty() && source.kind != Source::Kind::Script &&
        source.kind < Source::Kind::Torchvision && source.kind != Source::Kind::Import) {
        throw UsageError(
            fmt::format("--init gives arguments to a class or a function, and {} is already built.",
                        source.title),
            "Leave it out, or name the model's code.");
    }
}

WorkOrder orderFor(const Source& source, const Request& request, std::optional<ProofRequest> proof) {
    WorkOrder order{.options = request,
                    .source = source,
                    .proof = std::move(proof),
                    .warmsIfShort = (request.warmsIfShort || request.compile) && request.device != "meta" &&
                                    !request.values,
                    .activePython = request.python.empty() ? activePython() : "",
                    .sharedInputs = request.sharedInputs};
    std::ranges::transform(request.inputs, std::back_inserter(order.inputs), parseInput);
    const bool hasInputFiles =
        std::ranges::any_of(order.inputs, [](const InputSpec& spec) { return !spec.file.empty(); });
    checkOptions(source, request, hasInputFiles);
    // Python reads the tensor files, and holds many of the kernels for the meta device.
    const bool needsPython = hasInputFiles || request.device != "cpu" || !request.weights.empty() ||
                             !request.python.empty() || !request.kwargs.empty() ||
                             !request.sharedInputs.empty();
    order.isNative =
        source.kind == Source::Kind::Example || (source.kind == Source::Kind::TorchScript && !needsPython);
    order.facts = {{"model", source.title},
                   {dimsFact, join(request.dims, "\n")},
                   {requestFact, storedRequest(portable(request, false))}};
    return order;
}

/// Why a worker is gone, for when it did not say so itself.
Error explainDeath(std::optional<int> status, double timeout) {
    if (!status) {
        return {fmt::format("The model timed out: it was still running after {} s.", numberText(timeout)),
                "Raise --timeout, use a smaller input, or record shapes alone with --device meta.",
                ErrorCode::Options};
    }
    if (WIFEXITED(*status)) {
        return {fmt::format("The model ended its process with exit status {}.", WEXITSTATUS(*status)),
                "See what it printed, and remove the call that exits."};
    }
    if (WTERMSIG(*status) == SIGKILL) {
        return {"The model's process was killed, which usually means that memory ran out.",
                "Use a smaller input, or record shapes alone with --device meta.", ErrorCode::Options};
    }
    static const std::map<int, std::string> names{{SIGABRT, " (SIGABRT)"}, {SIGBUS, " (SIGBUS)"},
                                                  {SIGFPE, " (SIGFPE)"},   {SIGILL, " (SIGILL)"},
                                                  {SIGSEGV, " (SIGSEGV)"}, {SIGTERM, " (SIGTERM)"}};
    const int signal = WTERMSIG(*status);
    return {fmt::format("The model crashed its process with signal {}{}.", signal,
                        names.contains(signal) ? names.at(signal) : ""),
            "The fault is in native code that the model calls. Run the model by itself to find it."};
}

std::map<std::string, std::string> environmentFor(const WorkOrder& order) {
    std::map<std::string, std::string> changes;
    const auto suggest = [&](const char* name, const char* value) {
        if (environmentVariable(name).empty()) {
            changes[name] = value;
        }
    };
    // LLVM's OpenMP threads spin for 200 ms between ops, which is ten times as slow on a busy machine.
    suggest("KMP_BLOCKTIME", "1");
    // A model that loops over a set of strings, as ModernBERT does, must run the same pass in every worker.
    suggest("PYTHONHASHSEED", "0");
    if (order.proof && order.proof->times) {
        // glibc then keeps the memory that is freed. Otherwise the side with larger intermediates also pays
        // for fetching pages, which can make a gain of 1.2× read as 3.3×.
        suggest("MALLOC_MMAP_MAX_", "0");
        suggest("MALLOC_TRIM_THRESHOLD_", "2147483647");
    }
    if (installation().isPrivate && order.options.python.empty()) { // As if it were activated.
        changes["PATH"] = installation().python.parent_path().string() + ":" + environmentVariable("PATH");
        changes["PYTHONNOUSERSITE"] = "1";
        changes["MKL_INTERFACE_LAYER"] = "LP64,GNU";
    }
    return changes;
}

constexpr const char* nameOfPython =
    "Give --python a Python program, or the folder of an environment, such as .venv.";

Child start(const CommandLine& command, const WorkOrder& order) {
    const Request& request = order.options;
    try {
        std::error_code ignored;
        return Child(command, std::filesystem::is_directory(request.folder, ignored) ? request.folder : "",
                     environmentFor(order));
    } catch (const std::system_error& problem) {
        throw Error(fmt::format("Cannot start {}: {}.", command.front(), problem.what()),
                    request.python.empty() ? "Build or install fusescope again." : nameOfPython,
                    ErrorCode::Options);
    }
}

/// An environment's folder stands for its interpreter.
std::string pythonFor(const Request& request) {
    if (request.python.empty()) {
        return installation().python.string();
    }
    std::error_code ignored;
    if (!std::filesystem::is_directory(request.python, ignored)) {
        return request.python;
    }
    const std::filesystem::path inside = std::filesystem::path(request.python) / "bin/python";
    if (!std::filesystem::exists(inside, ignored)) {
        throw Error(fmt::format("The folder {} has no bin/python.", request.python), nameOfPython,
                    ErrorCode::Options);
    }
    return inside.string();
}

} // namespace

Worker::Worker(const Source& source, const Request& request, std::optional<ProofRequest> proof)
    : order_(orderFor(source, request, std::move(proof))), mailbox_(folder_.path()) {}

void Worker::run(const Progress& progress) {
    // The C++ worker starts sooner, but only records, and knows no op that a Python library brings.
    if (order_.isNative && !order_.proof && !installation().nativeWorker.empty() &&
        order_.options.python.empty()) {
        try {
            runIn(false, progress);
            return;
        } catch (const Error& error) {
            if (error.code() != ErrorCode::Failed || order_.source.kind != Source::Kind::TorchScript) {
                throw;
            }
        }
    }
    runIn(true, progress);
}

void Worker::runIn(bool inPython, const Progress& progress) {
    using Clock = std::chrono::steady_clock;
    const Request& request = order_.options;
    const Installation& installed = installation();
    mailbox_.post(order_);
    progress.stage(inPython ? "Starting Python" : "Starting");
    Child process = start(inPython ? CommandLine{pythonFor(request), "-u", "-c", embedded::startWorker,
                                                 installed.package, folder_.path(), mailbox_.events}
                                   : CommandLine{installed.nativeWorker, folder_.path()},
                          order_);
    Clock::time_point begun = Clock::now();
    bool compiles = false;
    bool hasBegun = false;
    while (!process.status() &&
           (request.timeout == 0 ||
            std::chrono::duration<double>(Clock::now() - begun).count() < request.timeout)) {
        if (const std::string printed = process.poll(); !printed.empty()) {
            progress.output(printed);
        }
        mailbox_.poll([&](const std::string& stage) {
            compiles = stage.starts_with("Compiling");
            hasBegun = true;
            progress.stage(stage);
        });
        begun = compiles ? Clock::now() : begun; // That is our time, and not the model's.
        if (progress.stop.stop_requested()) {
            throw Stopped();
        }
    }
    if (const std::optional<Error>& refusal = mailbox_.error()) {
        throw Error(*refusal);
    }
    if (!hasBegun && !request.python.empty() && process.status() && WIFEXITED(*process.status())) {
        throw Error(fmt::format("{} ended before it loaded the model.", request.python), nameOfPython,
                    ErrorCode::Options);
    }
    requireApart(request.outputs, mailbox_.filesRead());
    wasCutShort_ = process.status() != 0;
    std::error_code problem;
    const bool isFull = std::filesystem::space(folder_.path(), problem).available == 0;
    death_ = isFull ? Error("The temporary folder " + folder_.path().parent_path().string() + " is full.",
                            "Free some space there, or point TMPDIR at another disk.")
                    : explainDeath(process.status(), request.timeout);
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
    } else if (worker.wasCutShort() && (request.compile || request.repeat > 0)) {
        const Error& death = worker.death();
        throw Error(fmt::format("The first pass ended, but {} did not. {}",
                                request.compile ? "--compile" : "--repeat", death.cause()),
                    death.nextStep(), death.code());
    }
    return bytes;
}

} // namespace fusescope
