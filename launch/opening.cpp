#include "launch/opening.h"

#include "graph/analysis/axes.h"
#include "graph/api/background.h"
#include "graph/core/files.h"
#include "graph/core/fsr_format.h"
#include "graph/core/fsr_reader.h"
#include "graph/core/text.h"
#include "graph/export/report.h"

#include "graph/analysis/constants.h"
#include "graph/analysis/divergence.h"
#include <fmt/format.h>
#include <fstream>

namespace fusescope {
namespace {

std::string lineAt(const Site* site) {
    std::error_code ignored;
    if (site == nullptr || !std::filesystem::is_regular_file(site->file, ignored)) {
        return {};
    }
    std::ifstream file(site->file);
    std::string line;
    for (std::uint32_t number = 0; number < site->line; ++number) {
        if (!std::getline(file, line)) {
            return {};
        }
    }
    return std::string(trimmed(line).substr(0, 200));
}

/// NumPy's arrays are float64 unless they are told otherwise.
std::string float64Hint(const Opened& opened) {
    const Graph& graph = *opened.graph;
    const auto isDouble = [&](NodeId id) { return graph.type(id).dtype == "float64"; };
    const bool hasNarrowWeights = std::ranges::any_of(
        graph.ids(), [&](NodeId id) { return graph.kind(id) == NodeKind::Param && !isDouble(id); });
    const auto file = std::ranges::find_if(opened.request.inputs, [](const std::string& text) {
        const InputSpec spec = parseInput(text);
        return !spec.file.empty() && spec.dtype.empty();
    });
    return hasNarrowWeights && file != opened.request.inputs.end() &&
                   std::ranges::any_of(graph.info().inputs, isDouble, &Terminal::tensor)
               ? fmt::format(
                     "An input is float64, and the weights are not. Convert it, as in --input {}:float32.",
                     *file)
               : "";
}

Error explainFailure(const Opened& opened, const Failure& failure) {
    const Graph& graph = *opened.graph;
    if (!opened.wasRecordedNow()) { // The files that a recording from elsewhere names are not ours to open.
        return {partialText(graph, opened.source.title), ""};
    }
    if (graph.ops().size() == fsr::mostOps) {
        return {
            fmt::format("The pass has more than {}, which is the most that a recording holds.",
                        plural(fsr::mostOps, "op")),
            "The recording holds the pass up to there. Record a part of the model, or a shorter run of it."};
    }
    const bool atOp = failure.node && graph.isOp(failure.node);
    const std::string cause =
        "The forward pass failed. " + failureText(graph, atOp ? lineAt(graph.site(failure.node)) : "");
    if (atOp && graph.is(failure.node, OpKind::Embedding)) {
        return {cause, "An embedding takes valid integer indices, as in --input 1x16:int64.",
                ErrorCode::Options};
    }
    if (failure.message.find("meta tensor") != std::string::npos ||
        (opened.request.device == "meta" && atOp && shapeDecider(graph, failure.node))) {
        return {cause, "The model reads values, which meta tensors lack. Record it with --device cpu.",
                ErrorCode::Options};
    }
    if (const std::string hint = float64Hint(opened); !hint.empty()) {
        return {cause, hint, ErrorCode::Inputs};
    }
    return {cause,
            "The recording holds the pass up to there. Check the inputs' shapes and dtypes (--input) "
            "and the model, and record again.",
            ErrorCode::Options};
}

void refuseModelOptions(const Request& request) {
    if (!request.inputs.empty() || !request.init.empty() || !request.kwargs.empty() || request.statistics ||
        request.repeat > 0 || !request.weights.empty() || request.training || request.pretrained ||
        request.device != "cpu" || !request.fastPath || request.compile || request.backward) {
        throw UsageError(request.source + " is a recording, so options for running a model do not apply.",
                         "Leave them out, or name the model to record it again.");
    }
}

} // namespace

Opened openSource(const Request& request, const Progress& progress,
                  const std::function<void(std::string_view)>& rescue) {
    Opened opened{identify(request.source), request};
    if (opened.wasRecordedNow()) {
        opened.bytes = recordInWorker(opened.source, request, progress);
    } else {
        refuseModelOptions(request);
        opened.bytes = readRecordingFile(opened.source.location);
    }
    progress.stage("Reading the recording");
    std::map<std::string, std::string> facts;
    if (!request.dims.empty()) {
        facts[dimsFact] = join(request.dims, "\n");
    }
    try {
        opened.graph = freedInBackground(readRecording(opened.bytes, opened.source.location, facts));
    } catch (const std::bad_alloc&) {
        if (rescue) {
            rescue(opened.bytes);
        }
        throw Error(
            fmt::format("Memory ran out while the recording of {} was being opened.", opened.source.title),
            "Open it on a machine with more memory, or record a shorter run.");
    }
    if (const auto& failure = opened.graph->info().failure) {
        opened.failure = explainFailure(opened, *failure);
    } else if (!request.dims.empty()) {
        nameAxes(*opened.graph, opened.graph->fact(dimsFact));
    }
    return opened;
}

std::array<Opened, 2> openWithValues(std::array<Request, 2> requests, const Progress& progress) {
    const TemporaryFolder folder;
    const auto open = [&](Request& request) {
        request.values = true;
        request.sharedInputs = folder.path() / "inputs.pt";
        Opened opened = openSource(request, progress);
        if (!opened.failure && !hasSketches(*opened.graph)) {
            throw UsageError(opened.source.title + " holds no values to compare.",
                             opened.wasRecordedNow() ? "Its tensors are all empty, sparse, nested or on "
                                                       "meta. Run it on the CPU, with dense inputs."
                                                     : "Name the model itself in its place.");
        }
        return opened;
    };
    return {open(requests[0]), open(requests[1])};
}

} // namespace fusescope
