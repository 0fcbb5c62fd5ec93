// What each subcommand does once its options are read. Each returns the exit status, or throws Error.
#pragma once

#include "graph/view/view.h"
#include "ui/document/request.h"

namespace fusescope {

struct ExportOptions {
    std::string output;
    ViewOptions view;
    std::string theme = "light";
    std::string caption;
    bool outlines = false;
    bool fused = false;
};

int runRecord(const Request& request, const std::string& output);
int runExport(const Request& request, const ExportOptions& options, const std::vector<std::string>& rules);
int runFuse(const Request& request, bool asJson, const std::vector<std::string>& rules);
int runWindow(const Request& request);

void printError(const Error& error);

} // namespace fusescope
