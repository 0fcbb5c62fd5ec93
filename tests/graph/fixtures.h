// The frozen recordings of tests/fixtures, whose README says what each holds.
#pragma once

#include "graph/core/files.h"
#include "graph/core/fsr_reader.h"

#include <memory>

namespace fusescope::testing {

inline std::shared_ptr<const Graph> fixture(const std::string& name) {
    return std::make_shared<const Graph>(readRecording(readFile(FUSESCOPE_TESTS "/fixtures/" + name), name));
}

inline std::shared_ptr<const Graph> resnet18() {
    return fixture("format-1.fsr");
}

} // namespace fusescope::testing
