#include "recorder/python/native/report_bindings.h"

#include "graph/api/reports.h"
#include "graph/core/fsr_reader.h"
#include "graph/core/text.h"
#include "graph/export/diff_report.h"
#include "graph/export/fusion_json.h"
#include "graph/export/report.h"

#include <pybind11/stl.h>

namespace fusescope {
namespace {

namespace py = pybind11;

/// The keywords of `Recording.export`.
struct Drawing {
    std::optional<std::string> depth;
    std::optional<std::string> layer;
    std::string colourBy{colourByNames.front()};
    std::string theme;
    std::string caption;
    std::string styleFile;
    std::string styleText;
    std::string plan;
    bool fold = true;
    bool outlines = false;
    bool fused = false;
    bool hideViews = false;
    bool tensors = false;
    bool sideways = false;
    std::optional<std::string> page;
    std::vector<std::string> open;
    std::vector<std::string> close;
    std::uint32_t call = 0;
    bool hideParams = false;
    bool source = true;
    bool trace = false;
    bool kernels = true;
    std::string phase{phasesNames.front()};

    [[nodiscard]] ViewOptions view() const {
        return withStyle({.depth = depth ? std::optional(parseDepth(*depth)) : std::nullopt,
                          .only = layer,
                          .call = call,
                          .fold = fold,
                          .hideViews = hideViews,
                          .tensorNodes = tensors,
                          .sideways = sideways,
                          .hideParams = hideParams,
                          .openPatterns = open,
                          .closePatterns = close,
                          .paper = page ? std::optional(parsePaper(*page)) : std::nullopt,
                          .colourBy = parseColourBy(colourBy),
                          .phases = parsePhases(phase)},
                         {styleFile, styleText, theme, caption});
    }
};

/// An open recording, and the warnings that have come up about it.
class Reports {
public:
    Reports(const std::string& bytes, const std::string& title, CommandLine layoutProgram)
        : graph_(std::make_shared<const Graph>(readRecording(bytes, title))),
          layoutProgram_(std::move(layoutProgram)) {
        warnAbout(*graph_, services().warn);
        if (graph_->info().failure) {
            warnings.push_back(partialText(*graph_, title));
        }
    }

    void exportTo(const std::string& path, const Drawing& drawing) {
        requireApart({path}, {drawing.styleFile, drawing.plan});
        requireWritable(path);
        writeFileWith(path, writerFor(path, drawing));
    }

    /// What exportTo would write to a file of this name.
    std::string text(const std::string& name, const Drawing& drawing) {
        return writeToString(writerFor(name, drawing));
    }

    std::string summary(const std::optional<std::string>& depth, const std::string& by,
                        std::optional<std::size_t> top, bool fold, bool asJson,
                        const std::optional<std::string>& room) {
        return writeToString([&](Output& out) {
            writeSummary(out, asJson ? ReportForm::Json : ReportForm::Text, graph_,
                         {Drawing{depth}.view().depth, parseGroupBy(by), top, fold,
                          room ? std::optional(parseBytes(*room)) : std::nullopt},
                         Chooser(), services().warn);
        });
    }

    std::string fusions(std::vector<std::string> rules) {
        const Choices choices = Chooser({std::move(rules)}).choose(graph_, services().warn);
        return writeToString(
            [&](Output& out) { writeFusionsJson(out, *graph_, *choices.fusions, choices.plan); });
    }

    /// It also draws the two, unless `path` is empty.
    std::string diff(const Reports& after, const std::string& path, bool withSource) {
        const Differences changes(*graph_, *after.graph_);
        warnings.insert(warnings.end(), after.warnings.begin(), after.warnings.end());
        if (!path.empty()) {
            writeFileWith(path, diffPictureOf(diffFormatOf(path), graph_, after.graph_, changes,
                                              Drawing().view(), withSource, services()));
        }
        return writeToString([&](Output& out) {
            writeDiffJson(out, *graph_, *after.graph_, *changes.diff, changes.values.get());
        });
    }

    std::vector<std::string> warnings;

private:
    Services services() {
        return {[this](const std::string& message) { warnings.push_back(printable(message)); },
                {},
                layoutProgram_};
    }

    Writer writerFor(const std::string& name, const Drawing& drawing) {
        return exportOf(formatOf(name, drawing.trace), graph_,
                        {drawing.view(), drawing.outlines, drawing.fused, nullptr, drawing.source, nullptr,
                         drawing.kernels},
                        Chooser({.plan = drawing.plan}), services());
    }

    std::shared_ptr<const Graph> graph_;
    CommandLine layoutProgram_;
};

} // namespace

void defineReports(pybind11::module_& module) {
    const py::call_guard<py::gil_scoped_release> withoutGil;
    py::class_<Drawing>(module, "Drawing")
        .def(py::init<>())
        .def_readwrite("depth", &Drawing::depth)
        .def_readwrite("layer", &Drawing::layer)
        .def_readwrite("color_by", &Drawing::colourBy)
        .def_readwrite("theme", &Drawing::theme)
        .def_readwrite("caption", &Drawing::caption)
        .def_readwrite("style", &Drawing::styleFile)
        .def_readwrite("style_text", &Drawing::styleText)
        .def_readwrite("plan", &Drawing::plan)
        .def_readwrite("fold", &Drawing::fold)
        .def_readwrite("fusions", &Drawing::outlines)
        .def_readwrite("fused", &Drawing::fused)
        .def_readwrite("hide_views", &Drawing::hideViews)
        .def_readwrite("tensors", &Drawing::tensors)
        .def_readwrite("page", &Drawing::page)
        .def_readwrite("open", &Drawing::open)
        .def_readwrite("close", &Drawing::close)
        .def_readwrite("call", &Drawing::call)
        .def_readwrite("hide_params", &Drawing::hideParams)
        .def_readwrite("source", &Drawing::source)
        .def_readwrite("kernels", &Drawing::kernels)
        .def_readwrite("phase", &Drawing::phase)
        .def_readwrite("trace", &Drawing::trace)
        .def_readwrite("left_to_right", &Drawing::sideways);
    py::class_<Reports>(module, "Reports")
        .def(py::init<const std::string&, const std::string&, CommandLine>(), withoutGil)
        .def_readonly("warnings", &Reports::warnings)
        .def("export", &Reports::exportTo, withoutGil)
        .def("text", &Reports::text, withoutGil)
        .def("summary", &Reports::summary, withoutGil)
        .def("fusions", &Reports::fusions, withoutGil)
        .def("diff", &Reports::diff, withoutGil);

    module.def("is_painted", [](const std::string& path) { return formatOf(path).painted != Painted::No; });
}

} // namespace fusescope
