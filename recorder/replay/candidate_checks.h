// Verifies and times each candidate alone, on the operands that it really gets.
#pragma once

#include "recorder/replay/prover.h"
#include "recorder/replay/trial.h"

namespace fusescope {

class CandidateChecks {
public:
    CandidateChecks(const KeptPass& kept, const ProofRequest& request, const ProofSetting& setting,
                    Workshop& workshop)
        : kept_(kept), request_(request), setting_(setting), workshop_(workshop) {}

    /// As a MatchListener of the search.
    void collect(const Stage& stage, std::string_view rule, std::span<const Match> matches);
    /// For the legal candidates among the matches collected. `decisions` are those of the unfused pass.
    std::map<CandidateKey, Check> run(const Fusions& fusions, const Trace& decisions) &&;

private:
    /// The legal matches of one stage.
    struct Round {
        Stage stage;
        std::vector<std::pair<std::string, Match>> matches;
    };
    /// A match whose operands are being gathered as its stage is replayed.
    struct Gathering {
        CandidateKey candidate;
        const Match* match = nullptr; ///< Null once it has been checked.
        Tensors operands;
        Copier copy;
    };

    void checkEach(const Round& round, const Trace& decisions);
    void checkOne(const Stage& stage, const Context& context, const Gathering& gathering);
    std::string generateFor(Trial& trial);

    const KeptPass& kept_;
    const ProofRequest& request_;
    const ProofSetting& setting_;
    Workshop& workshop_;
    std::vector<Round> rounds_;
    std::map<std::pair<std::string, std::vector<RecordedId>>, CandidateKey> keys_; ///< By rule and ops.
    std::map<CandidateKey, Check> checks_;
    std::size_t checkCount_ = 0;
    std::size_t checksBegun_ = 0;
};

} // namespace fusescope
