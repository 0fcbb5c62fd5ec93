// What each subcommand does once its options are read. Each returns the exit status, or throws Error.
#pragma once

#include "graph/api/formats.h"
#include "graph/api/options.h"
#include "launch/request.h"

namespace fusescope {

/// Each subcommand reads those that it offers.
struct Options {
    Request request;
    std::string secondSource; ///< For diff.
    std::string output;
    bool asJson = false;
    bool asCsv = false;

    GroupBy by = GroupBy::Layer;
    std::optional<std::size_t> top;

    ViewOptions view;
    StyleOptions style;
    bool outlines = false;
    bool fused = false;
    bool trace = false;
    bool withSource = true;

    PlanOptions choices;
    std::string savePlan;
    std::string graph;
    bool verify = false;
    bool time = false;
    bool onlyFaster = false;
    std::string save;
    bool portable = false;
    std::vector<std::string> dynamic;
    bool kernels = false;
    bool compiled = true;
    std::optional<double> room;
};

/// What takes Qt. The program that pip installs has neither.
struct Desktop {
    Painter paint;
    std::function<int(const Request& request, const ViewOptions& view)> showWindow;
};

int runRecord(const Options& options, const Desktop& desktop);
int runExport(const Options& options, const Desktop& desktop);
int runSummary(const Options& options, const Desktop& desktop);
int runFuse(const Options& options, const Desktop& desktop);
int runDiff(const Options& options, const Desktop& desktop);
int runWindow(const Options& options, const Desktop& desktop);

} // namespace fusescope
