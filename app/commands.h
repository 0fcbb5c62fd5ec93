// What each subcommand does once its options are read. Each returns the exit status, or throws Error.
#pragma once

#include "graph/view/view.h"
#include "ui/document/request.h"

namespace fusescope {

struct ExportOptions {
    std::string output;
    ViewOptions view;
    std::string style; ///< A file, which the two below override.
    std::string theme;
    std::string caption;
    bool outlines = false;
    bool fused = false;
};

struct FuseOptions {
    bool asJson = false;
    std::string graph; ///< Where to write the fused graph, if anywhere.
};

int runRecord(const Request& request, const std::string& output);
int runExport(const Request& request, const ExportOptions& options, const std::vector<std::string>& rules);
int runFuse(const Request& request, const FuseOptions& options, const std::vector<std::string>& rules);
int runWindow(const Request& request, const ExportOptions& options);

void printError(const Error& error);

} // namespace fusescope
