// What the app and a worker tell each other. Each message lists its fields once, and both its JSON and its
// Python class are made from that list. docs/architecture.md describes the folder that they share.
#pragma once

#include "graph/core/error.h"
#include "graph/fusion/plan/plan.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace fusescope {

/// The model options of the command line and the record dialog.
struct Request {
    std::string source; ///< A model or a recording.
    std::vector<std::string> inputs;
    std::vector<std::string> dims;
    std::vector<std::string> init;   ///< Each NAME=VALUE, for the class or function.
    std::vector<std::string> kwargs; ///< Likewise, for forward().
    std::string weights;
    std::string device = "cpu";
    bool movesToCpu = false; ///< The CPU was asked for. Otherwise a model stays where its code put it.

    std::uint64_t seed = 0;
    double timeout = 0; ///< In seconds; 0 for none.
    std::optional<bool> training;
    std::string python;
    bool pretrained = false;
    bool fastPath = true;
    bool trust = false;
    bool statistics = false;
    std::uint32_t repeat = 0; ///< Further passes, whose median times are kept.
    std::string folder;       ///< Where the model runs, if not in the current folder.
    /// Without `repeat`, a few further passes if the first is short and they run the same ops. It is not
    /// stored.
    bool warmsIfShort = false;
    bool compile = false;
    std::vector<std::string> compileOptions; ///< Each NAME=VALUE, for torch.compile.
    bool backward = false;
    bool values = false; ///< Keep sketches of the tensors, and start the pass from the seed's random state.
    /// For two runs on the same inputs, a file that the first writes them to and the second reads. It is not
    /// stored.
    std::string sharedInputs;
    /// The files that will be written afterwards, which the model must not read. They are not stored.
    std::vector<std::string> outputs;

    /// Recordings store these under these names, so none may change.
    static void forEachField(const auto& visit) {
        visit("source", &Request::source);
        visit("inputs", &Request::inputs);
        visit("dims", &Request::dims);
        visit("init", &Request::init);
        visit("kwargs", &Request::kwargs);
        visit("weights", &Request::weights);
        visit("device", &Request::device);
        visit("moves_to_cpu", &Request::movesToCpu);
        visit("seed", &Request::seed);
        visit("timeout", &Request::timeout);
        visit("training", &Request::training);
        visit("python", &Request::python);
        visit("pretrained", &Request::pretrained);
        visit("fast_path", &Request::fastPath);
        visit("trust", &Request::trust);
        visit("stats", &Request::statistics);
        visit("repeat", &Request::repeat);
        visit("folder", &Request::folder);
        visit("compile", &Request::compile);
        visit("compile_options", &Request::compileOptions);
        visit("backward", &Request::backward);
        visit("values", &Request::values);
    }
};

/// One `--input`: a shape, or a file.
struct InputSpec {
    std::string name;
    Shape shape;
    std::string dtype; ///< As torch spells it; empty if none was given.
    std::string file;

    static void forEachField(const auto& visit) {
        visit("name", &InputSpec::name);
        visit("shape", &InputSpec::shape);
        visit("dtype", &InputSpec::dtype);
        visit("file", &InputSpec::file);
    }
};

/// What a Request's `source` turned out to name.
struct Source {
    enum class Kind : std::uint8_t {
        Recording,
        TorchScript,
        Export,
        Pickle,
        Script,
        Import,
        Example,
        Torchvision,
        Timm,
        HuggingFace
    };
    static constexpr auto kindNames =
        std::to_array<std::string_view>({"recording", "torchscript", "export", "pickle", "script", "import",
                                         "example", "torchvision", "timm", "hf"});

    Kind kind = Kind::Recording;
    std::string location; ///< A path, a module, or a library's name for the model.
    std::string name;     ///< What to take from a script or a module.
    std::string title;

    static void forEachField(const auto& visit) {
        visit("kind", &Source::kind);
        visit("location", &Source::location);
        visit("name", &Source::name);
        visit("title", &Source::title);
    }
};

/// Asks for the fusions of a pass to be verified.
struct ProofRequest {
    std::vector<std::string> rules; ///< As rulesNamed takes them.
    std::vector<Group> groups;
    std::optional<std::set<CandidateKey>> plan; ///< The default plan if unset.
    bool times = false;
    bool onlyFaster = false; ///< Keep only the candidates that measurably help, and those that they need.
    bool saves = false;      ///< The fused model is wanted too.
    std::optional<bool>
        channelsLast; ///< If unset, it is chosen by timing wherever the plan is timed or saved.
    std::vector<std::size_t> unusedOutputs; ///< Those that the fused model will not return, by position.

    bool portable = false;            ///< Lower to plain aten ops.
    std::vector<std::string> dynamic; ///< The names of the axes that may have any size in the fused model.
    bool kernels = false;             ///< Generate kernels for the candidates that no library runs.
    bool isForFile = false;     ///< The fused model is saved with torch.export, and not run as a module.
    std::vector<Group> adopted; ///< As in Fusions.

    static void forEachField(const auto& visit) {
        visit("rules", &ProofRequest::rules);
        visit("groups", &ProofRequest::groups);
        visit("plan", &ProofRequest::plan);
        visit("time", &ProofRequest::times);
        visit("only_faster", &ProofRequest::onlyFaster);
        visit("save", &ProofRequest::saves);
        visit("channels_last", &ProofRequest::channelsLast);
        visit("unused_outputs", &ProofRequest::unusedOutputs);
        visit("portable", &ProofRequest::portable);
        visit("dynamic", &ProofRequest::dynamic);
        visit("kernels", &ProofRequest::kernels);
        visit("for_file", &ProofRequest::isForFile);
        visit("adopted", &ProofRequest::adopted);
    }
};

/// Everything that a worker is told.
struct WorkOrder {
    Request options;
    Source source;
    std::vector<InputSpec> inputs;            ///< The options' inputs, parsed.
    std::map<std::string, std::string> facts; ///< For the recording.
    /// The model is loaded by recorder/models, whichever worker runs it, and so gives the same pass in both.
    bool isNative = false;
    std::optional<ProofRequest> proof; ///< Unset to record a pass.
    bool warmsIfShort = false;         ///< As in the options.
    std::string
        activePython; ///< Of the environment that the user has activated, if the worker runs in another.
    std::string sharedInputs; ///< As in the options.

    /// How many further passes to run after a first one of this many seconds.
    [[nodiscard]] std::uint32_t passesAfter(double seconds) const {
        return options.repeat == 0 && warmsIfShort && seconds < 1.5 ? 3 : options.repeat;
    }

    static void forEachField(const auto& visit) {
        visit("options", &WorkOrder::options);
        visit("source", &WorkOrder::source);
        visit("inputs", &WorkOrder::inputs);
        visit("facts", &WorkOrder::facts);
        visit("is_native", &WorkOrder::isNative);
        visit("proof", &WorkOrder::proof);
        visit("warms_if_short", &WorkOrder::warmsIfShort);
        visit("active_python", &WorkOrder::activePython);
        visit("shared_inputs", &WorkOrder::sharedInputs);
    }
};

/// The key of the fact that says how a recording was made, so that it can be made again.
constexpr const char* requestFact = "request";

/// As JSON, without `trust`.
std::string storedRequest(const Request& request);
/// Nothing if the text is not that.
std::optional<Request> restoredRequest(const std::string& text);

std::string orderText(const WorkOrder& order);
WorkOrder parseOrder(std::string_view text);

} // namespace fusescope
