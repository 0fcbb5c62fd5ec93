// A worker's side of the protocol in docs/architecture.md: a folder with a request, the events that
// the worker reports, and the recording.
#pragma once

#include "graph/core/error.h"
#include "graph/core/files.h"
#include "recorder/replay/prover.h"

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace fusescope {

class Job {
public:
    struct Input {
        std::string name;
        std::vector<std::int64_t> shape;
        std::string dtype; ///< Empty if the user gave none.
    };

    explicit Job(std::filesystem::path given);

    void stage(const std::string& text);
    void report(const Error& error);

    std::filesystem::path folder;
    std::string kind;
    std::string location;
    std::vector<Input> inputs;
    std::uint64_t seed = 0;
    std::optional<bool> training;
    std::map<std::string, std::string> facts;
    bool statistics = false;
    std::size_t repeat = 0;
    std::optional<ProofRequest> proof;
    bool saves = false;

private:
    GrowingFile events_;
};

} // namespace fusescope
