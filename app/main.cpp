// The command line: its options, and the exit status.
#include "app/commands.h"
#include "app/terminal.h"

#include <CLI/CLI.hpp>

#include <iostream>
#include <malloc.h>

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

Naming a model runs its code. .pt, .pt2 and .pth files hold pickles, which can run code as they load.
Opening a recording, a plan or a style runs nothing.)";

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
    group->add_flag(
        "--trust", request.trust,
        "Allow pickled objects, which run code as they load, and running the model that a recording names");
    group->add_flag("--stats", request.statistics,
                    "Record each tensor's range, mean and NaNs, and find the first NaN");
    group->add_option("--repeat", request.repeat, "Run N more passes, and keep their median times")
        ->type_name("N")
        ->check(CLI::Range(1, 10000).description(""));
}

void addPlanOptions(CLI::App& command, Options& options) {
    command
        .add_option("--rules", options.choices.rules, "Use only these fusion rules; --rules=-A leaves A out")
        ->type_name("A,B")
        ->delimiter(',')
        ->allow_extra_args(false);
    command
        .add_option("--group", options.choices.groups,
                    "Make one op of these ops or layers, by their ids in the JSON export. Repeatable")
        ->type_name("[NAME=]ID,ID")
        ->allow_extra_args(false);
    command.add_option("--plan", options.choices.plan, "Use a saved plan in place of the default one")
        ->type_name("FILE.json");
}

void addDepthOption(CLI::App& command, ViewOptions& view, const std::string& usual) {
    command
        .add_option_function<std::string>(
            "--depth", [&view](const std::string& text) { view.depth = parseDepth(text); },
            "0 is the model alone, 1 its children. Default: " + usual)
        ->type_name("N|all");
}

void addStyleOptions(CLI::App& command, Options& options) {
    command.add_option("--theme", options.style.theme, "The picture's colours: light, dark or print")
        ->type_name("NAME");
    command.add_option("--style", options.style.file, "Rules for colours, shapes, labels and fonts")
        ->type_name("FILE.json");
}

void addLayerPatterns(CLI::App& command, ViewOptions& view) {
    command
        .add_option(
            "--open", view.openPatterns,
            "Open the layers whose path or class fits, such as '*.attn', or a card by its title. Repeatable")
        ->type_name("PATTERN")
        ->allow_extra_args(false);
    command
        .add_option("--close", view.closePatterns,
                    "Close them, even if --open or --depth would not. Repeatable")
        ->type_name("PATTERN")
        ->allow_extra_args(false);
}

void addPictureOptions(CLI::App& command, Options& options) {
    ViewOptions& view = options.view;
    addDepthOption(command, view, "the layers that tell most, and fit");
    addLayerPatterns(command, view);
    command
        .add_option_function<std::string>(
            "--page", [&view](const std::string& text) { view.paper = parsePaper(text); },
            "Fit one page, in columns if need be; WxH is in points")
        ->type_name("a4|letter|16:9|WxH");
    command.add_flag("--hide-params", view.hideParams, "Leave the rows of parameters out of the ops' boxes");
    command.add_flag_callback("--no-fold", [&view] { view.fold = false; }, "Draw every repeat");
    command.add_flag("--hide-views", view.hideViews, "Leave out views and no-ops");
    command.add_flag("--tensors", view.tensorNodes, "Draw every tensor and parameter as a node");
    command.add_flag("--left-to-right", view.sideways, "Instead of top to bottom");
    addStyleOptions(command, options);
    command.add_option("--caption", options.style.caption, "A line of text under the picture");
}

void addHeatOption(CLI::App& command, ViewOptions& view) {
    const auto choose = [&view](const std::string& name) { view.colourBy = parseColourBy(name); };
    command.add_option_function<std::string>("--color-by", choose, "What the colours of boxes stand for")
        ->check(CLI::IsMember(std::vector<std::string>(colourByNames.begin(), colourByNames.end())));
}

void addExportOptions(CLI::App& command, Options& options) {
    command.add_option("-o,--output", options.output, "Its suffix is the format: " + suffixesText())
        ->type_name("OUT")
        ->required();
    addPictureOptions(command, options);
    addHeatOption(command, options.view);
    CLI::Option* layer =
        command.add_option("--layer", options.view.only, "Draw only the layer with this path")
            ->type_name("PATH");
    command.add_option("--call", options.view.call, "Which call of that layer, counted from 0")
        ->type_name("N")
        ->needs(layer);
    command.add_flag("--fusions", options.outlines, "Draw the fusion candidates as regions");
    command.add_flag("--fused", options.fused, "Draw the graph after the plan");
    command.add_flag_callback(
        "--no-source", [&options] { options.withSource = false; },
        "Keep your source code out of an .html file, which otherwise quotes the lines around each op");
    command.add_flag("--trace", options.trace,
                     "Write OUT.json as a trace of layers, ops and memory, for Perfetto");
}

void addSummaryOptions(CLI::App& command, Options& options) {
    command.add_flag("--csv", options.asCsv, "Print the table as CSV")->excludes("--json");
    addDepthOption(command, options.view, "2");
    command
        .add_option_function<std::string>(
            "--by", [&options](const std::string& name) { options.by = parseGroupBy(name); },
            "Add up the costs by this, the slowest first")
        ->check(CLI::IsMember(std::vector<std::string>(groupByNames.begin(), groupByNames.end())));
    command.add_option("--top", options.top, "Only the N slowest rows")
        ->type_name("N")
        ->check(CLI::Range(1, 1'000'000'000).description(""));
    command.add_flag_callback(
        "--no-fold", [&options] { options.view.fold = false; },
        "Give every repeat its own row, as JSON and CSV always do");
}

void addFuseOptions(CLI::App& command, Options& options) {
    command.add_flag("--verify", options.verify,
                     "Run each fusion and the whole plan, and compare the results");
    command.add_flag("--time", options.time, "Verify, and measure before and after");
    command.add_flag("--only-faster", options.onlyFaster,
                     "Time, and keep only the fusions that measurably help");
    command.add_option("--save", options.save, "Verify, and write the fused model for torch.export.load")
        ->type_name("OUT.pt2");
    command
        .add_option("--dynamic", options.dynamic,
                    "Verify, and let these named axes have any size in the saved model")
        ->type_name("A,B")
        ->delimiter(',')
        ->allow_extra_args(false);
    command.add_flag("--portable", options.portable,
                     "Verify and save plain aten ops only, for any processor or device");
    command.add_option("--save-plan", options.savePlan, "Write the plan, for --plan")->type_name("OUT.json");
    command
        .add_option("--graph", options.graph,
                    "Write the graph after the plan, in the format of the JSON export")
        ->type_name("OUT.json");
}

int run(int argc, char** argv) {
    CLI::App app("See a PyTorch forward pass as a nested graph, and what in it can be fused. Without a "
                 "subcommand, opens the window.",
                 "fusescope");
    app.set_version_flag("--version", "fusescope " FUSESCOPE_VERSION);
    app.require_subcommand(0, 1);
    app.footer(sources);
    app.get_formatter()->enable_footer_formatting(false);

    Options options;
    CLI::App* record = app.add_subcommand("record", "Record a model's forward pass into a .fsr file");
    CLI::App* exporting = app.add_subcommand("export", "Write a picture, or the whole recording as data");
    CLI::App* summary = app.add_subcommand("summary", "Print parameters, FLOPs, memory and time by layer");
    CLI::App* fuse =
        app.add_subcommand("fuse", "List the fusions and why some are blocked; verify, time and save them");
    CLI::App* diff =
        app.add_subcommand("diff", "Show what was added, removed and changed between two passes");
    record->add_option("MODEL", options.request.source, "The model to run")->required();
    record->add_option("-o,--output", options.output, "The recording to write")
        ->type_name("OUT.fsr")
        ->required();
    for (CLI::App* command : {&app, exporting, summary, fuse, diff}) {
        command->add_option("SOURCE", options.request.source, "A model or a recording")
            ->required(command != &app);
    }
    for (CLI::App* command : {summary, fuse, diff}) {
        command->add_flag("--json", options.asJson, "Print JSON");
    }
    addStyleOptions(app, options);
    addLayerPatterns(app, options.view);
    addHeatOption(app, options.view);
    addExportOptions(*exporting, options);
    addSummaryOptions(*summary, options);
    addFuseOptions(*fuse, options);
    diff->add_option("SECOND", options.secondSource, "The model or recording after the change")->required();
    diff->add_option("-o,--output", options.output,
                     "Also draw both, as " + suffixesText(Format::Shows::Pictures))
        ->type_name("OUT");
    addPictureOptions(*diff, options);
    for (CLI::App* command : {exporting, summary, fuse}) {
        addPlanOptions(*command, options);
    }
    for (CLI::App* command : {&app, record, exporting, summary, fuse, diff}) {
        addModelOptions(*command, options.request);
    }

    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& problem) {
        return app.exit(problem) == 0 ? 0 : wrongUsage;
    }
    for (const auto& [command, action] : {std::pair{record, runRecord},
                                          {exporting, runExport},
                                          {summary, runSummary},
                                          {fuse, runFuse},
                                          {diff, runDiff}}) {
        if (command->parsed()) {
            // Each step on a large graph frees arrays that the next could use. By default glibc gives those
            // back to the system, and fetching their pages again is what grows faster than the graph.
            mallopt(M_MMAP_MAX, 0);
            mallopt(M_TRIM_THRESHOLD, std::numeric_limits<int>::max());
            return action(options);
        }
    }
    return runWindow(options);
}

} // namespace
} // namespace fusescope

int main(int argc, char** argv) {
    using namespace fusescope;
    try {
        return run(argc, argv);
    } catch (const Error& error) {
        printError(error);
        return error.code() == ErrorCode::Usage ? wrongUsage : failed;
    } catch (const Stopped&) {
        std::cerr << "Stopped.\n";
        return interrupted;
    } catch (const std::exception& problem) {
        std::cerr << "error: " << problem.what() << "\nThis is a fault in fusescope, or memory ran out.\n";
        return failed;
    }
}
