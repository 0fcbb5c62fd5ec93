#include "command/outputs.h"

#include "graph/core/files.h"
#include "launch/moving.h"

#include <algorithm>

namespace fusescope {
namespace {

/// The files that a library may load from a model's folder, or from beside an index of shards.
void addParts(FileSet& files, const std::filesystem::path& folder) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
        const auto endsWith = [name = entry.path().filename().string()](const char* end) {
            return name.ends_with(end);
        };
        if (std::ranges::any_of(
                std::array{"config.json", ".index.json", ".safetensors", ".bin", ".pt", ".pth", ".py"},
                endsWith)) {
            files.insert(entry.path());
        }
    }
}

/// "hf:" or "NAME=" may stand before a path, and ":NAME" or ":DTYPE" after it.
void addNamed(FileSet& files, const std::string& text) {
    for (const std::string& end : {text, text.substr(text.find_first_of(":=") + 1)}) {
        for (const std::string& path : {end, end.substr(0, end.rfind(':'))}) {
            files.insert(path);
            addParts(files, path.ends_with(".index.json")
                                ? std::filesystem::absolute(path).parent_path().string()
                                : path);
        }
    }
}

void addModel(FileSet& files, const Request& request) {
    addNamed(files, request.source);
    addNamed(files, request.weights);
    for (const std::vector<std::string>* texts : {&request.inputs, &request.init, &request.kwargs}) {
        std::ranges::for_each(*texts, [&](const std::string& text) { addNamed(files, text); });
    }
}

} // namespace

std::vector<std::string> outputsIn(const Options& options) {
    std::vector<std::string> all{options.output, options.graph, options.savePlan, options.save};
    std::erase(all, "");
    return all;
}

void checkOutputs(const Options& options) {
    FileSet files{options.style.file, options.choices.plan};
    addModel(files, options.request);
    addNamed(files, options.secondSource);
    requireApart(outputsIn(options), files);

    FileSet written;
    for (const std::string& output : outputsIn(options)) {
        requireWritable(output);
        if (std::error_code ignored;
            !written.insert(destinationOf(output)).second && !std::filesystem::is_other(output, ignored)) {
            throw UsageError("Two outputs would both be written to " + output + ".",
                             "Give one of them another name.");
        }
    }
}

void checkOutputs(const Options& options, const Opened& opened) {
    const Graph& graph = *opened.graph;
    FileSet files;
    if (const std::optional<Request> stored = restoredRequest(graph.fact(requestFact))) {
        addModel(files, followMove(*stored, opened.source.location));
    }
    std::ranges::for_each(graph.sites(), [&](const Site& site) { files.insert(site.file); });
    requireApart(outputsIn(options), files);
}

} // namespace fusescope
