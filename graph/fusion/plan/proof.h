// What running the fusions showed. Everything here was measured, unlike a Claim.
#pragma once

#include "graph/fusion/plan/plan.h"

namespace fusescope {

/// From interleaved rounds. A speed-up is the time before over the time after, within one round.
struct Timing {
    double before = 0; ///< Median seconds.
    double after = 0;
    double speedup = 0; ///< The median, between the quartiles below.
    double low = 0;
    double high = 0;
    /// The speed-up from the fused op's back end alone, without fusing. Nothing if it has no other back end.
    std::optional<double> control;

    /// By program and then by round, in seconds: before, after, and perhaps the control.
    static Timing of(const std::vector<std::vector<double>>& times);

    /// The time after that agrees with the speed-up. On a busy machine, the ratio of the two medians does
    /// not.
    [[nodiscard]] double afterBySpeedup() const { return speedup > 0 ? before / speedup : after; }
    [[nodiscard]] bool helps() const { return low > 1.01; }
    [[nodiscard]] bool hurts() const { return high < 0.99; }
};

/// An error is max|Δ| / max|reference|, and infinite if the two sides disagree on what is finite.
struct Check {
    bool passed = true;
    double error = 0;
    std::optional<double> errorInFloat64; ///< Nothing if an op has no float64 kernel.
    std::optional<double> errorPerturbed; ///< With other constants. Nothing if there are none.
    std::string note;                     ///< Why it failed, or what was skipped.
    std::optional<Timing> timing;
    std::optional<double> errorOnOtherInputs; ///< With other values and masks. Nothing if there are none.
    std::string kernel;                       ///< The generated one that ran, by its name in the proof.
};

/// What one pass of lowering did to the program that was verified.
struct PassReport {
    std::string pass;
    std::string effect; ///< A sentence.
};

/// Whether the fused model can be saved.
struct Saving {
    std::string route;   ///< "traced" or "exported". Empty if it cannot.
    std::string refusal; ///< Why not, and what to do.
    /// The sizes of its dynamic axes, other than those recorded, at which it gave the model's results.
    std::vector<std::map<std::string, std::int64_t>> sizes;
    std::string arguments; ///< Those that a file takes, as in a call. Empty unless one was saved.
};

/// One way to run the whole model, timed in turns with the others.
struct Contestant {
    std::string name;
    std::optional<double> seconds; ///< The median of a call.
    std::optional<double> ready;   ///< Seconds until the first call had returned, with no cache.
    std::string note;              ///< Why it was not timed.
};

/// In Proof::lowered, of an op that a generated kernel runs.
constexpr const char* generatedNote = "generated kernel";

struct Proof {
    std::map<CandidateKey, Check> candidates; ///< The runnable ones.
    Plan plan;                                ///< What was asked for, less what failed or was too slow.
    Check whole;                              ///< Of that plan, without its estimates.
    bool replayedExactly = true;              ///< The unfused graph gave the real output bit for bit.
    std::vector<PassReport> lowering;
    std::size_t fusionsRun = 0; ///< In that plan. With none, `whole` shows only that the pass replays.

    std::optional<Saving> saving;               ///< Nothing if that was not looked into.
    std::map<std::string, std::string> kernels; ///< By name, the code of each that was generated.
    bool deliversKernels = false;               ///< The plan runs them. A file cannot hold any.
    /// By the last recorded op that it stands for, how lowering has an op run: "oneDNN, packed".
    std::map<RecordedId, std::string> lowered;
    std::vector<Contestant> contest; ///< Only under torch.compile. The first is the eager model.

    [[nodiscard]] bool passed() const;
    /// Null for a candidate that was not run.
    [[nodiscard]] const Check* checkOf(const Candidate& candidate) const;
};

/// A proof with what it is a proof of, and where it was made, so that it can be stored.
struct KeptProof {
    Proof proof;
    std::string recording;  ///< A hash of the recording's file.
    std::string verifiedOn; ///< The machine and the day, in words.
    std::string timedOn;    ///< Likewise. Empty if nothing was timed.

    /// If this one timed nothing, it takes the timings of `earlier` that still hold.
    void keepTimingsOf(const KeptProof& earlier);
};

/// Makes the candidates runnable whose generated kernels the proof's plan can run.
void noteKernels(Fusions& fusions, const Proof& proof);

/// Of the proof's plan, the candidates that measurably help, with those that they need.
Plan fasterPart(const Fusions& fusions, const Proof& proof);

} // namespace fusescope
