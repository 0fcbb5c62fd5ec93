#include "recorder/worker/passes.h"

#include "graph/analysis/passes.h"
#include "graph/core/fsr_reader.h"
#include "recorder/replay/prover.h"
#include "recorder/replay/sources.h"

#include <torch/csrc/jit/serialization/pickle.h>

#include <format>

namespace fusescope {
namespace {

void recordWithWarmTimes(Job& job, const Pass& pass) {
    if (!pass({.streamTo = job.folder / "recording.fsr", .facts = job.facts, .statistics = job.statistics})
             .error()
             .empty() ||
        job.repeat == 0) {
        return;
    }
    std::vector<std::string> warm;
    while (warm.size() < job.repeat) {
        job.stage(std::format("Repeating, {} of {}", warm.size() + 1, job.repeat));
        warm.push_back(pass({}).bytes());
    }
    const std::string bytes = readFile(job.folder / "recording.fsr");
    writeFile(job.folder / "recording.fsr",
              bytes + warmTimesChunk(readRecording(bytes, "the recording"), warm));
}

} // namespace

void runPasses(Job& job, const std::vector<c10::IValue>& inputs, const std::vector<std::string>& inputNames,
               const Pass& pass) {
    job.stage("Recording");
    if (!job.proof) {
        recordWithWarmTimes(job, pass);
        return;
    }
    const auto kept = std::make_shared<KeptPass>();
    const auto recording = readAgain(pass({.kept = kept}).bytes(), readFile(job.folder / "expected.fsr"));
    ProofRequest request = *job.proof;
    request.progress = [&](const std::string& text) { job.stage(text); };
    if (request.times) {
        steadyAllocator();
    }
    const Proved proved = prove(recording, *kept, request);
    if (job.saves && proved.proof.whole.passed) { // Only Python can export, so it gets the program from here.
        using c10::ivalue::Tuple;
        const std::vector<char> pickled = torch::jit::pickle_save(Tuple::create(
            {describeProgram(proved.fused, *kept), Tuple::create(inputs),
             Tuple::create(std::vector<c10::IValue>(inputNames.begin(), inputNames.end())), kept->result}));
        writeFile(job.folder / "program.pt", {pickled.data(), pickled.size()});
    }
    writeFile(job.folder / "proof.json", proved.json());
}

} // namespace fusescope
