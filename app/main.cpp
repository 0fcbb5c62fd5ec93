// The command line: its options, and the exit status.
#include "app/commands.h"

#include <CLI/CLI.hpp>

#include <charconv>
#include <iostream>

namespace fusescope {
namespace {

constexpr int failed = 1;
constexpr int wrongUsage = 2;
constexpr int interrupted = 130;

constexpr const char* sources = R"(A SOURCE is a .fsr recording or a MODEL:
  net.pt, net.pt2, net.pth        TorchScript, torch.export, or a pickled module
  net.py[:NAME], package.mod:NAME a module, a class, or a function that returns the
                                  model, (model, args) or (model, args, kwargs)
  torchvision:NAME, timm:NAME, hf:ID_OR_FOLDER
  example:resnet, example:transformer, example:qat

Naming a model runs its code, and .pt2 files hold pickles too. Opening a recording runs nothing.)";

void addModelOptions(CLI::App& command, Request& request) {
    CLI::Option_group* group = command.add_option_group("Model options");
    group
        ->add_option("--input", request.inputs,
                     "An input: 1x3x224x224, ids=2x16:int64, or a .npy, .pt or .safetensors file. Repeatable")
        ->type_name("[NAME=]SHAPE[:DTYPE]")
        ->allow_extra_args(false);
    group->add_option("--dims", request.dims, "Names an input's axes; _ skips one. Repeatable")
        ->type_name("[NAME=]A,B,...")
        ->allow_extra_args(false);
    group->add_option("--weights", request.weights, "A state dict, a training checkpoint or safetensors")
        ->type_name("FILE");
    group->add_flag("--pretrained", request.pretrained,
                    "Let torchvision, timm or transformers load trained weights");
    group->add_option("--device", request.device, "meta records shapes without memory or arithmetic")
        ->check(CLI::IsMember({"cpu", "meta", "cuda"}));
    group->add_option("--seed", request.seed, "For weights, inputs and dropout (default 0)")
        ->type_name("N")
        ->check(CLI::Range(0LL, 1LL << 53U).description(""));
    group->add_option("--timeout", request.timeout, "Stop the model after this many seconds")
        ->type_name("S")
        ->check(CLI::Range(0.001, 1e9).description(""));
    CLI::Option* train =
        group->add_flag_callback("--train", [&request] { request.training = true; }, "Run in train mode");
    group
        ->add_flag_callback(
            "--eval", [&request] { request.training = false; },
            "Run in eval mode: the default for a class or a library's model")
        ->excludes(train);
    group->add_option("--python", request.python, "The interpreter that runs a Python model")
        ->type_name("PATH");
    group->add_flag_callback(
        "--no-fast-path", [&request] { request.fastPath = false; },
        "Open nn.Transformer layers that torch would run as one op");
    group->add_flag("--trust", request.trust, "Allow pickled objects, which run code as they load");
}

void addRulesOption(CLI::App& command, std::vector<std::string>& rules) {
    command.add_option("--rules", rules, "Use only these fusion rules")
        ->type_name("A,B")
        ->delimiter(',')
        ->allow_extra_args(false);
}

std::uint32_t parseDepth(const std::string& text) {
    std::uint32_t depth = ViewOptions::allDepths;
    const char* end = std::to_address(text.end());
    if (text != "all" && (text.empty() || std::from_chars(text.data(), end, depth).ptr != end)) {
        throw CLI::ValidationError("--depth", "'" + text + "' is not a whole number from 0 up, or 'all'");
    }
    return depth;
}

void addStyleOptions(CLI::App& command, ExportOptions& options) {
    command.add_option("--theme", options.theme, "The picture's colours: light, dark or print")
        ->type_name("NAME");
    command.add_option("--style", options.style, "Rules for colours, shapes, labels and fonts")
        ->type_name("FILE.json");
}

void addExportOptions(CLI::App& command, ExportOptions& options) {
    ViewOptions& view = options.view;
    command
        .add_option("-o,--output", options.output,
                    "Its suffix is the format: .svg, .dot, .png, .pdf or .json")
        ->type_name("OUT")
        ->required();
    command
        .add_option_function<std::string>(
            "--depth", [&view](const std::string& text) { view.depth = parseDepth(text); },
            "0 is the model as one box, 1 its children. Default: what fits a screen")
        ->type_name("N|all");
    command.add_option("--layer", view.only, "Draw only the layer with this path")->type_name("PATH");
    command.add_flag_callback("--no-fold", [&view] { view.fold = false; }, "Draw every repeat");
    command.add_flag("--hide-views", view.hideViews, "Leave out views and no-ops");
    command.add_flag("--tensors", view.tensorNodes, "Draw every tensor and parameter as a node");
    command.add_flag("--left-to-right", view.sideways, "Instead of top to bottom");
    addStyleOptions(command, options);
    command.add_option("--caption", options.caption, "A line of text under the picture");
    command.add_flag("--fusions", options.outlines, "Outline the fusion candidates");
    command.add_flag("--fused", options.fused, "Draw the graph after the default plan");
}

int run(int argc, char** argv) {
    CLI::App app("See a PyTorch forward pass as a nested graph, and what in it can be fused. Without a "
                 "subcommand, opens the window.",
                 "fusescope");
    app.set_version_flag("--version", "fusescope " FUSESCOPE_VERSION);
    app.require_subcommand(0, 1);
    app.footer(sources);
    app.get_formatter()->enable_footer_formatting(false);

    Request request;
    ExportOptions options;
    std::vector<std::string> rules;
    FuseOptions fuseOptions;
    CLI::App* record = app.add_subcommand("record", "Record a model's forward pass into a .fsr file");
    record->add_option("MODEL", request.source, "The model to run")->required();
    record->add_option("-o,--output", options.output, "The recording to write")
        ->type_name("OUT.fsr")
        ->required();
    CLI::App* exporting = app.add_subcommand("export", "Write a picture, or the whole recording as JSON");
    CLI::App* fuse =
        app.add_subcommand("fuse", "List the fusion candidates, and why the blocked ones are blocked");
    for (CLI::App* command : {&app, exporting, fuse}) {
        command->add_option("SOURCE", request.source, "A model or a recording")->required(command != &app);
    }
    addStyleOptions(app, options);
    addExportOptions(*exporting, options);
    fuse->add_flag("--json", fuseOptions.asJson, "Print JSON");
    fuse->add_option("--graph", fuseOptions.graph,
                     "Write the graph after the default plan, in the format of the JSON export")
        ->type_name("OUT.json");
    for (CLI::App* command : {exporting, fuse}) {
        addRulesOption(*command, rules);
    }
    for (CLI::App* command : {&app, record, exporting, fuse}) {
        addModelOptions(*command, request);
    }

    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& problem) {
        return app.exit(problem) == 0 ? 0 : wrongUsage;
    }
    if (record->parsed()) {
        return runRecord(request, options.output);
    }
    if (exporting->parsed()) {
        return runExport(request, options, rules);
    }
    return fuse->parsed() ? runFuse(request, fuseOptions, rules) : runWindow(request, options);
}

} // namespace
} // namespace fusescope

int main(int argc, char** argv) {
    using namespace fusescope;
    try {
        return run(argc, argv);
    } catch (const Error& error) {
        printError(error);
        return dynamic_cast<const UsageError*>(&error) != nullptr ? wrongUsage : failed;
    } catch (const Stopped&) {
        std::cerr << "Stopped.\n";
        return interrupted;
    } catch (const std::exception& problem) {
        std::cerr << "error: " << problem.what() << "\nThis is a fault in fusescope, or memory ran out.\n";
        return failed;
    }
}
