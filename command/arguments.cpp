#include "command/arguments.h"

#include "command/flags.h"
#include "command/outputs.h"
#include "command/terminal.h"
#include "graph/core/text.h"
#include "system/linux.h"

#include <fmt/format.h>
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

Naming a model runs its code. .pt, .pt2 and .pth files hold pickles, which can run code as they load.
Opening a recording, a plan or a style runs nothing.)";

using Take = decltype(Flag::take);

Take into(auto& field) {
    return [&field](const std::string& text) { field = text; };
}
Take onto(std::vector<std::string>& list) {
    return [&list](const std::string& text) { list.push_back(text); };
}
Take partsOnto(std::vector<std::string>& list) {
    return [&list](const std::string& text) {
        std::ranges::copy_if(split(text, ','), std::back_inserter(list),
                             [](const std::string& part) { return !part.empty(); });
    };
}
Take sets(auto& field, bool value = true) {
    return [&field, value](const std::string&) { field = value; };
}
template <class Number>
Flag numberFlag(const char* name, const char* value, const char* help, auto& field, double least,
                double most) {
    return {name, value, help, [=, &field](const std::string& text) {
                field = static_cast<Number>(numberFor(name, text, least, most, std::is_integral_v<Number>));
            }};
}

Flags joined(std::initializer_list<Flags> tables) {
    Flags all;
    for (const Flags& table : tables) {
        all.insert(all.end(), table.begin(), table.end());
    }
    return all;
}

Flags modelFlags(Request& request) {
    return {
        {"input", "[NAME=]SHAPE[:DTYPE]",
         "An input: 1x3x224x224, ids=2x16:int64, or a .npy, .npz, .pt or .safetensors file. Repeatable",
         onto(request.inputs)},
        {"dims", "[NAME=]A,B,...", "Names an input's axes; _ skips one. Repeatable", onto(request.dims)},
        {"init", "NAME=VALUE",
         "An argument of the class, function or builder, or a setting of an hf: model. config.depth=2 sets a "
         "dataclass's field. Repeatable",
         onto(request.init)},
        {"kwarg", "NAME=VALUE", "An argument of forward that is no tensor. Repeatable", onto(request.kwargs)},
        {"weights", "FILE",
         "A state dict, a training checkpoint, safetensors, or a sharded one's index or folder",
         into(request.weights)},
        {"pretrained", "", "Let torchvision, timm or transformers load trained weights",
         sets(request.pretrained)},
        {"device", "DEVICE",
         "cpu, cuda, cuda:1, mps, xpu, or meta, which records shapes without memory or arithmetic",
         [&request](const std::string& name) {
             request.device = name;
             request.movesToCpu = name == "cpu";
         }},
        numberFlag<std::uint64_t>("seed", "N", "For weights, inputs and dropout (default 0)", request.seed, 0,
                                  0x1p53),
        numberFlag<double>("timeout", "S", "Stop the model after this many seconds", request.timeout, 0.001,
                           1e9),
        {"train", "", "Run in train mode", sets(request.training)},
        {"eval", "", "Run in eval mode: the default for a class or a library's model",
         sets(request.training, false)},
        {"python", "PATH", "The interpreter that runs the model, or its environment's folder",
         [&request](const std::string& path) {
             if (path.empty()) {
                 warn("--python was given an empty path, so it is ignored. Is its variable set?");
             }
             request.python = path;
         }},
        {"no-fast-path", "", "Open nn.Transformer layers that torch would run as one op",
         sets(request.fastPath, false)},
        {"trust", "",
         "Allow pickled objects, an hf: model's own code, and running the model that a recording names",
         sets(request.trust)},
        {"stats", "", "Record each tensor's range, mean and NaNs, and find the first NaN",
         sets(request.statistics)},
        {"compile", "",
         "Also find what torch.compile makes of the pass: its kernels, graph breaks and reasons",
         sets(request.compile)},
        {"compile-option", "NAME=VALUE",
         "Compile with this argument of torch.compile, such as mode=max-autotune. Repeatable",
         [&request](const std::string& text) {
             request.compile = true;
             request.compileOptions.push_back(text);
         }},
        {"backward", "",
         "Also record the backward pass, from the result's loss or else the sum of the outputs",
         sets(request.backward)},
        numberFlag<std::uint32_t>("repeat", "N", "Run N more passes, and keep their median times",
                                  request.repeat, 1, 10000),
    };
}

Flags planFlags(Options& options) {
    return {
        {"rules", "A,B", "Use only these fusion rules; --rules=-A leaves A out",
         partsOnto(options.choices.rules)},
        {"group", "[NAME=]ID,ID",
         "Make one op of these ops or layers, by their ids in the JSON export. Repeatable",
         onto(options.choices.groups)},
        {"plan", "FILE.json", "Use a saved plan in place of the default one", into(options.choices.plan)},
    };
}

Flag depthFlag(ViewOptions& view, const std::string& usual) {
    return {"depth", "N|all", "0 is the model alone, 1 its children. Default: " + usual,
            [&view](const std::string& text) { view.depth = parseDepth(text); }};
}

Flag heatFlag(ViewOptions& view) {
    return {"color-by", "WHAT",
            "What the colours of boxes stand for: " +
                join({colourByNames.begin(), colourByNames.end()}, ", "),
            [&view](const std::string& name) { view.colourBy = parseColourBy(name); }};
}

/// For the window, and every picture.
Flags lookFlags(Options& options) {
    return {
        {"open", "PATTERN",
         "Open the layers whose path or class fits, such as '*.attn', or a card by its title. Repeatable",
         onto(options.view.openPatterns)},
        {"close", "PATTERN", "Close them, even if --open or --depth would not. Repeatable",
         onto(options.view.closePatterns)},
        {"phase", join({phasesNames.begin(), phasesNames.end()}, "|"),
         "Which part of a training step to draw",
         [&options](const std::string& name) { options.view.phases = parsePhases(name); }},
        {"theme", "NAME", "The picture's colours: light, dark or print", into(options.style.theme)},
        {"style", "FILE.json", "Rules for colours, shapes, labels and fonts", into(options.style.file)},
    };
}

Flags pictureFlags(Options& options) {
    ViewOptions& view = options.view;
    const Flags own{
        depthFlag(view, "the layers that tell most, and fit"),
        {"page", "a4|letter|16:9|WxH", "Fit one page, in columns if need be; WxH is in points",
         [&view](const std::string& text) { view.paper = parsePaper(text); }},
        {"hide-params", "", "Leave the rows of parameters out of the ops' boxes", sets(view.hideParams)},
        {"no-fold", "", "Draw every repeat", sets(view.fold, false)},
        {"hide-views", "", "Leave out views and no-ops", sets(view.hideViews)},
        {"tensors", "", "Draw every tensor and parameter as a node", sets(view.tensorNodes)},
        {"left-to-right", "", "Instead of top to bottom", sets(view.sideways)},
        {"caption", "TEXT", "A line of text under the picture", into(options.style.caption)},
    };
    return joined({own, lookFlags(options)});
}

Flag sourceFlag(Options& options) {
    return {"no-source", "",
            "Keep your source code out of an .html file, which otherwise quotes the lines around each op",
            sets(options.withSource, false)};
}

Flags exportFlags(Options& options) {
    const Flags own{
        {"output", "OUT", "Its suffix is the format: " + suffixesText(), into(options.output), 'o'},
        heatFlag(options.view),
        {"layer", "PATH", "Draw only the layer with this path", into(options.view.only)},
        numberFlag<std::uint32_t>("call", "N", "Which call of that layer, counted from 0", options.view.call,
                                  0, 1e9),
        {"fusions", "", "Draw the fusion candidates as regions", sets(options.outlines)},
        {"fused", "", "Draw the graph after the plan", sets(options.fused)},
        {"no-kernels", "", "Leave out what torch.compile did", sets(options.compiled, false)},
        sourceFlag(options),
        {"trace", "", "Write OUT.json as a trace of layers, ops and memory, for Perfetto",
         sets(options.trace)},
    };
    return joined({own, pictureFlags(options), planFlags(options)});
}

Flag jsonFlag(Options& options) {
    return {"json", "", "Print JSON", sets(options.asJson)};
}

Flags summaryFlags(Options& options) {
    const Flags own{
        jsonFlag(options),
        {"csv", "", "Print the table as CSV", sets(options.asCsv)},
        depthFlag(options.view, "2"),
        {"by", join({groupByNames.begin(), groupByNames.end()}, "|"),
         "Add up the costs by this, the slowest first",
         [&options](const std::string& name) { options.by = parseGroupBy(name); }},
        numberFlag<std::size_t>("top", "N", "Only the N slowest rows", options.top, 1, 1e9),
        {"memory", "SIZE", "With --backward, estimate the largest batch that fits this much, such as 24GB",
         [&options](const std::string& text) { options.room = parseBytes(text); }},
        {"no-fold", "", "Give every repeat its own row, as JSON and CSV always do",
         sets(options.view.fold, false)},
    };
    return joined({own, planFlags(options)});
}

Flags fuseFlags(Options& options) {
    const Flags own{
        jsonFlag(options),
        {"verify", "", "Run each fusion and the whole plan, and compare the results", sets(options.verify)},
        {"time", "", "Verify, and measure before and after", sets(options.time)},
        {"only-faster", "", "Time, and keep only the fusions that measurably help", sets(options.onlyFaster)},
        {"save", "OUT.pt2", "Verify, and write the fused model for torch.export.load", into(options.save)},
        {"dynamic", "A,B", "Verify, and let these named axes have any size in the saved model",
         partsOnto(options.dynamic)},
        {"portable", "", "Verify and save plain aten ops only, for any processor or device",
         sets(options.portable)},
        {"kernels", "", "Verify, and have Inductor generate kernels for the fusions that no library runs",
         sets(options.kernels)},
        {"save-plan", "OUT.json", "Write the plan, for --plan", into(options.savePlan)},
        {"graph", "OUT.json", "Write the graph after the plan, in the format of the JSON export",
         into(options.graph)},
    };
    return joined({own, planFlags(options)});
}

struct Subcommand {
    std::string name; ///< Empty for the window.
    std::vector<std::string> words;
    std::string help;
    Flags flags;
    int (*run)(const Options& options, const Desktop& desktop);
};

std::vector<Subcommand> subcommandsFor(Options& options) {
    const Flag drawsDiff{"output", "OUT",
                         "Also draw both, as " + suffixesText(Format::Shows::Pictures) +
                             ", or the second as .html",
                         into(options.output), 'o'};
    return {
        {"",
         {"[SOURCE]"},
         "See a PyTorch forward pass as a nested graph, and what in it can be fused. Without a\nsubcommand, "
         "opens the window",
         joined({lookFlags(options), {heatFlag(options.view)}}),
         runWindow},
        {"record",
         {"MODEL"},
         "Record a model's forward pass into a .fsr file",
         {{"output", "OUT.fsr", "The recording to write", into(options.output), 'o'}},
         runRecord},
        {"export",
         {"SOURCE"},
         "Write a picture, or the whole recording as data",
         exportFlags(options),
         runExport},
        {"summary",
         {"SOURCE"},
         "Print parameters, FLOPs, memory and time by layer",
         summaryFlags(options),
         runSummary},
        {"fuse",
         {"SOURCE"},
         "List the fusions and why some are blocked; verify, time and save them",
         fuseFlags(options),
         runFuse},
        {"diff",
         {"SOURCE", "SECOND"},
         "Show what was added, removed and changed between two passes",
         joined({{jsonFlag(options),
                  drawsDiff,
                  sourceFlag(options),
                  {"values", "", "Run both on the same inputs, and find where their values part",
                   sets(options.request.values)}},
                 pictureFlags(options)}),
         runDiff},
    };
}

std::string helpText(const Subcommand& chosen, const std::vector<Subcommand>& all, const Flags& model) {
    std::string text = fmt::format("{}.\n\nUsage: fusescope {}{} [OPTIONS]\n\n", chosen.help,
                                   chosen.name.empty() ? "" : chosen.name + " ", join(chosen.words, " "));
    if (chosen.name.empty()) {
        text += "Subcommands:\n";
        for (const Subcommand& each : std::span(all).subspan(1)) {
            text += fmt::format("  {:10}{}\n", each.name, each.help);
        }
        text += '\n';
    }
    return fmt::format("{}Options:\n{}\nModel options:\n{}\n{}\n", text, helpFor(chosen.flags),
                       helpFor(model), sources);
}

void checkUsage(const Subcommand& chosen, const ReadFlags& read) {
    const std::string next =
        fmt::format("See: fusescope {}--help", chosen.name.empty() ? "" : chosen.name + " ");
    if (read.words.size() > chosen.words.size()) {
        throw UsageError(chosen.name.empty()
                             ? fmt::format("There is no subcommand '{}', and the window opens one source.",
                                           read.words.front())
                             : fmt::format("'{}' is one argument too many.", read.words[chosen.words.size()]),
                         next);
    }
    if (!chosen.name.empty() && read.words.size() < chosen.words.size()) {
        throw UsageError(chosen.words[read.words.size()] + " is required.", next);
    }
    if ((chosen.name == "record" || chosen.name == "export") && !read.given.contains("output")) {
        throw UsageError("--output is required.", "Name the file to write with -o.");
    }
    if (read.given.contains("call") && !read.given.contains("layer")) {
        throw UsageError("--call needs --layer.", next);
    }
    for (const auto& [one, other] : {std::pair{"train", "eval"}, {"json", "csv"}}) {
        if (read.given.contains(one) && read.given.contains(other)) {
            throw UsageError(fmt::format("--{} and --{} exclude each other.", one, other), "Leave one out.");
        }
    }
}

int run(const std::vector<std::string>& arguments, const Desktop& desktop) {
    Options options;
    std::vector<Subcommand> all = subcommandsFor(options);
    const auto nothing = [](const std::string&) {};
    for (Subcommand& each : all) {
        each.flags.push_back({"help", "", "Print this", nothing, 'h'});
    }
    all.front().flags.push_back({"version", "", "Print the version", nothing});
    const Flags model = modelFlags(options.request);

    const ReadFlags before = readFlags(joined({all.front().flags, model}), arguments, true);
    const auto named = before.words.empty() ? all.end()
                                            : std::ranges::find(all.begin() + 1, all.end(),
                                                                before.words.front(), &Subcommand::name);
    const Subcommand& chosen = named == all.end() ? all.front() : *named;
    // After "--", the first word is a source, whatever it looks like.
    const bool isLiteral = !before.words.empty() && before.words.front().starts_with('-');
    ReadFlags read =
        isLiteral
            ? before
            : readFlags(joined({chosen.flags, model}),
                        {before.words.begin() + (chosen.name.empty() ? 0 : 1), before.words.end()}, false);
    read.given.insert(before.given.begin(), before.given.end());
    if (read.given.contains("help") || read.given.contains("version")) {
        std::cout << (read.given.contains("help") ? helpText(chosen, all, model)
                                                  : "fusescope " FUSESCOPE_VERSION "\n");
        return 0;
    }
    checkUsage(chosen, read);
    read.words.resize(2);
    options.request.source = read.words[0];
    options.secondSource = read.words[1];
    options.request.outputs = outputsIn(options);
    if (!chosen.name.empty()) {
        keepFreedMemory();
    }
    endCleanlyOnSignals();
    return chosen.run(options, desktop);
}

} // namespace

int runCommandLine(const std::vector<std::string>& arguments, const Desktop& desktop) {
    try {
        return run(arguments, desktop);
    } catch (const Error& error) {
        printError(error);
        return error.code() == ErrorCode::Usage ? wrongUsage : failed;
    } catch (const Stopped&) {
        std::cerr << "Stopped.\n";
        return interrupted;
    } catch (const std::bad_alloc&) {
        printError({"Memory ran out.", "Use a machine with more, or record a shorter run."});
        return failed;
    } catch (const std::exception& problem) {
        printError({problem.what(), "This is a fault in fusescope."});
        return failed;
    }
}

} // namespace fusescope
