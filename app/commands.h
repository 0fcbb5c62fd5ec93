// What each subcommand does once its options are read. Each returns the exit status, or throws Error.
#pragma once

#include "graph/api/options.h"
#include "ui/document/request.h"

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
};

int runRecord(const Options& options);
int runExport(const Options& options);
int runSummary(const Options& options);
int runFuse(const Options& options);
int runDiff(const Options& options);
int runWindow(const Options& options);

} // namespace fusescope
