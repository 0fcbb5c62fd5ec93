// What to write: for each candidate, the lines that it is on, and the edit or the switch that fuses it by
// hand.
#pragma once

#include "graph/fusion/plan/proof.h"
#include "graph/fusion/plan/shared_lines.h"

namespace fusescope {

/// "gpt.py:45-47", or "net.py:12,30-31, blocks.py:7". Empty if no line of its ops is known.
std::string linesOf(const Graph& recording, const Candidate& candidate);

/// One edit, with all the candidates that it fuses.
struct Advice {
    std::string where; ///< Their lines or, for a switch, the library.
    SourceEdit edit;
    std::vector<std::size_t> candidates;
    double traffic = 0;             ///< That they save, by estimate.
    std::optional<double> seconds;  ///< That they save, if each was timed.
    bool needsKernel = false;       ///< torch runs what it writes op by op, on this device.
    std::vector<RecordedId> selves; ///< For a statement, the layers to run it on.
    std::string caution;            ///< See Adviser::cautionFor.
};

/// It reads a library's source files to see which switches they have, and changes none.
class Adviser {
public:
    explicit Adviser(const Graph& recording) : recording_(recording) {}

    /// Nothing for a candidate that is blocked, or that plain torch cannot say.
    std::optional<SourceEdit> editFor(const Candidate& candidate);
    /// A candidate's own edit or else that of one of its smaller steps, with whose it is.
    std::optional<std::pair<std::size_t, SourceEdit>> editWithin(const Fusions& fusions,
                                                                 std::size_t candidate);
    /// For an expression, a sentence on those of its lines that also run where it does not hold, if any do.
    std::string cautionFor(const Fusions& fusions, std::size_t candidate);
    /// For the plan's candidates, the largest gain first. `proof` may be null.
    std::vector<Advice> ranked(const Fusions& fusions, const Plan& plan, const Proof* proof);

private:
    std::string switchFor(const Candidate& candidate);
    std::string activationField(NodeId op);
    std::optional<SourceEdit> foldingOf(const Candidate& candidate);
    const std::string& textOf(const Site& site);

    const Graph& recording_;
    std::map<std::string, std::string> texts_;  ///< By file.
    std::map<std::string, SharedLines> shared_; ///< By rule.
    std::vector<std::size_t> opsByModule_;      ///< Counted when first needed.
};

/// What the code's names stand for, and how to use it, in a sentence.
std::string usageOf(const Graph& recording, const SourceEdit& edit, bool isRepeated = false);
std::string usageOf(const Graph& recording, const Advice& advice);

} // namespace fusescope
