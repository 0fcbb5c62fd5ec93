#include "recorder/replay/prover.h"

#include "graph/analysis/passes.h"
#include "graph/core/error.h"
#include "graph/core/fsr_reader.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/fusion/plan/apply.h"
#include "graph/lower/from_graph.h"
#include "recorder/capture/tensor_facts.h"
#include "recorder/replay/candidate_checks.h"
#include "recorder/replay/tuning.h"
#include "recorder/replay/unfilled.h"

#include <fmt/format.h>

namespace fusescope {
namespace {

class Prover {
public:
    Prover(const std::shared_ptr<const Graph>& recording, const KeptPass& kept, const ProofRequest& request,
           const std::vector<Rule>& rules, const ProofSetting& setting)
        : recording_(recording), kept_(kept), request_(request), rules_(rules), setting_(setting),
          progress_(setting.progress), workshop_(setting.generate) {}

    Proved run() && {
        lowering_.kernels = request_.portable ? Lowering::Kernels::Portable : Lowering::Kernels::Fused;
        progress_("Replaying the pass");
        replay();
        CandidateChecks checks(kept_, request_, setting_, workshop_);
        const MatchListener collect = std::bind_front(&CandidateChecks::collect, &checks);
        fusions_ = findFusions(recording_, rules_, {}, collect, request_.adopted);
        setGroups(fusions_, recording_, request_.groups, collect);
        if (request_.portable) {
            dropKernelCaveats(fusions_);
        }
        proof_.plan = request_.plan ? Plan(*request_.plan) : fusions_.defaultPlan;
        static_cast<void>(
            fusions_.chosenIn(proof_.plan)); // A plan for another pass fails before any long work.
        blockPinned();
        proof_.candidates = std::move(checks).run(fusions_, decisions_);
        proof_.deliversKernels = request_.kernels && !request_.portable && !request_.isForFile;
        noteKernels(fusions_, proof_);
        keepSizedApart();
        choosePlan();
        chooseLowering();
        checkPlan();
        const Trial trial = trialOf(proof_.plan);
        if (request_.times && proof_.whole.passed) {
            progress_("Timing the plan");
            setting_.timed([&] { proof_.whole.timing = trial.time(1.5); });
        }
        Program program = trial.lowered();
        report(program);
        std::optional<Program> plain;
        if (request_.saves && lowering_.target == Lowering::Target::Module) {
            Lowering exportable = lowering_;
            exportable.target = Lowering::Target::Plain;
            plain = lower(trial.after, exportable);
        }
        return {std::move(fusions_), std::move(proof_), std::move(program), std::move(plain)};
    }

private:
    void report(const Program& program) {
        const Plan running = runnablePart(fusions_, proof_.plan);
        proof_.fusionsRun = running.size();
        proof_.lowering = program.passes;
        workshop_.report(proof_);
        if (!retreat_.empty()) {
            proof_.lowering.push_back({"back ends", "Lowered for speed, the plan failed: " + retreat_ + "."});
        }
        if (!proof_.kernels.empty() && !proof_.deliversKernels) {
            proof_.lowering.push_back(
                {"generate", "Leaves out the generated kernels, which no file can hold."});
        }
        if (!program.notes.empty()) {
            const Stage fused = applyPlan(recording_, fusions_, running, rules_);
            for (const auto& [op, notes] : program.notes) {
                if (const std::vector<RecordedId> ops = fused.recordedOps({&op, 1}); !ops.empty()) {
                    proof_.lowered[ops.back()] = join(notes, ", ");
                }
            }
        }
    }

    void requireNoJagged() const {
        const Graph& graph = *recording_;
        for (const NodeId id : graph.ids()) {
            if (graph.isTensor(id) && graph.type(id).layout == "jagged") {
                throw Error("The pass cannot be replayed: it uses a jagged tensor.",
                            "Pad it, or verify a part of the model that has none.");
            }
        }
    }

    void replay() {
        const Graph& graph = *recording_;
        if (std::ranges::any_of(kept_.sources, [](const auto& source) { return source.second.is_meta(); })) {
            requireNoJagged(); // Its offsets come with meta tensors.
            throw Error("The pass ran on meta tensors, which hold no values to verify with.",
                        "Use --device cpu.", ErrorCode::Options);
        }
        if (kept_.writesWithoutStorage) {
            throw Error("The pass cannot be replayed: it writes in place to a sparse or an mkldnn tensor "
                        "that it did not make.",
                        "Make a new tensor instead, as 's * 2' does.");
        }
        if (graph.info().outputs.empty()) {
            throw Error("The pass returned no tensor, so there is nothing to compare.",
                        "Make the model return its result.");
        }
        unfused_ = programOfPass(Stage::of(recording_), kept_.aliasOffsets);
        const Tensors sources = sourcesFor(unfused_, kept_);
        RecordedId unfilled;
        std::vector<at::Tensor> outputs;
        try {
            const Executable program(unfused_, sources, kept_);
            unfilled = unfilledSourceIn(program);
            decisions_ = traceReference(program, {program});
            decisions_.compared.clear();
            outputs = std::exchange(decisions_.outputs, {});
            if (!std::ranges::equal(outputs, kept_.outputs, sameBits) && !kept_.gradients.empty()) {
                outputs = Executable(unfused_, sources, kept_, {.gradients = true}).run();
            }
        } catch (const std::exception& problem) {
            requireNoJagged();
            throw Error("The pass cannot be replayed: " + briefly(problem), unseenWork);
        }
        if (unfilled) {
            throw Error(
                fmt::format("The pass cannot be replayed: it uses memory from {} that no recorded op filled.",
                            mention(graph, unfilled)),
                "If a C++ extension or a Triton kernel fills it, register that with torch.library. If "
                "TorchScript makes it from a list, keep it in a buffer. Otherwise, use zeros.");
        }
        proof_.replayedExactly = std::ranges::equal(outputs, kept_.outputs, sameBits);
        for (std::size_t i = 0; i < outputs.size() && !proof_.replayedExactly; ++i) {
            const double error = relativeError(outputs[i], kept_.outputs.at(i));
            if (error > toleranceFor(graph, graph.ops(), false)) {
                throw Error(
                    fmt::format(
                        "Replaying the unfused graph does not give the model's '{}': the error is {:.2g}{}.",
                        graph.info().outputs[i].name, error, escapeHint()),
                    unseenWork);
            }
        }
    }

    void blockPinned() {
        if (!setting_.pinned) {
            return;
        }
        const std::map<RecordedId, std::string>& pinned = *setting_.pinned;
        for (std::size_t index = 0; index < fusions_.candidates.size(); ++index) {
            Candidate& candidate = fusions_.candidates[index];
            const auto op =
                std::ranges::find_if(candidate.ops, [&](RecordedId each) { return pinned.contains(each); });
            if (op != candidate.ops.end() &&
                (candidate.runnable || (candidate.generable && request_.kernels)) && !candidate.refusal) {
                choose(proof_.plan, fusions_, index, false);
                candidate.refusal = Refusal{mention(*recording_, *op) + " " + pinned.at(*op), *op};
            } else if (candidate.holdsSizes && setting_.hasSymbols) {
                choose(proof_.plan, fusions_, index, false);
                candidate.refusal = Refusal{"the ops before " + mention(*recording_, candidate.ops.back()) +
                                                " rely on a size that may differ from call to call",
                                            candidate.ops.back()};
            }
        }
        std::set<RecordedId>& fixed = lowering_.pinned.emplace();
        for (const NodeId op : recording_->ops()) {
            if (pinned.contains(RecordedId(op)) || takesSize(*recording_, op) ||
                setting_.sized.contains(RecordedId(op))) {
                fixed.emplace(op);
            }
        }
    }

    /// A kernel would hold, as a number, a size that torch's graph works out in each call.
    void keepSizedApart() {
        for (std::size_t index = 0; lowering_.pinned && index < fusions_.candidates.size(); ++index) {
            const Candidate& candidate = fusions_.candidates[index];
            if (const auto check = proof_.candidates.find(candidate.key);
                check != proof_.candidates.end() && !check->second.kernel.empty() &&
                std::ranges::any_of(candidate.ops,
                                    [&](RecordedId op) { return lowering_.pinned->contains(op); })) {
                check->second.note =
                    "it is left out of the plan, since it takes a size that differs from call to call";
                choose(proof_.plan, fusions_, index, false);
            }
        }
    }

    [[nodiscard]] std::string escapeHint() const {
        for (const NodeId op : recording_->ops()) {
            if (recording_->op(op).leak == Leak::Memory) {
                return ". Data left torch through " + mention(*recording_, op);
            }
        }
        return {};
    }

    void choosePlan() {
        Plan& plan = proof_.plan;
        for (const auto& [key, check] : proof_.candidates) {
            if (!check.passed) {
                choose(plan, fusions_, fusions_.keys->positions.at(key), false);
            }
        }
        if (request_.onlyFaster) {
            plan = fasterPart(fusions_, proof_);
        }
    }

    void chooseLowering() {
        for (const Terminal& output : recording_->info().outputs) {
            const bool isUnused = std::ranges::count(request_.unusedOutputs, lowering_.outputs.size()) > 0;
            const bool isPlain = isContiguous(recording_->type(output.tensor));
            lowering_.outputs.push_back(isUnused  ? Lowering::Output::Unused
                                        : isPlain ? Lowering::Output::Contiguous
                                                  : Lowering::Output::Any);
        }
        lowering_.guards = setting_.guards;
        lowering_.seesWrites = std::ranges::none_of(kept_.sources, [&](const auto& source) {
            return recording_->tensor(source.first).origin == Origin::Parameter &&
                   source.second.is_inference();
        });
        lowering_.hasSymbols = setting_.hasSymbols;
        lowering_.channelsLast = request_.channelsLast.value_or(false);
        lowering_.generates = proof_.deliversKernels;
        if (!request_.portable && (request_.times || request_.saves || request_.kernels)) {
            progress_("Choosing the layout and the back ends");
            lowering_.target = request_.isForFile ? Lowering::Target::File : Lowering::Target::Module;
            lowering_ = tuned(trialOf(proof_.plan), !request_.channelsLast);
            lowering_.slower.insert(workshop_.failedWork().begin(), workshop_.failedWork().end());
        }
    }

    [[nodiscard]] Trial trialOf(const Plan& plan) {
        const Stage fused = applyPlan(recording_, fusions_, runnablePart(fusions_, plan), rules_);
        Trial trial{kept_, unfused_, programOfPass(fused, kept_.aliasOffsets)};
        trial.beforeSources = sourcesFor(trial.before, kept_);
        trial.afterSources = sourcesFor(trial.after, kept_);
        trial.lowering = lowering_;
        trial.generate = workshop_.generator();
        for (std::size_t place = 0; place < trial.before.inputs.size(); ++place) {
            if (const NodeId input = trial.before[trial.before.inputs[place]].node;
                trial.beforeSources.contains(input)) {
                trial.inputs.emplace_back(input, trial.after[trial.after.inputs[place]].node);
            }
        }
        trial.tolerance = toleranceFor(*recording_, recording_->ops(), true);
        for (const std::size_t index : fusions_.chosenIn(plan)) {
            trial.slack = std::max(trial.slack, fusions_.candidates[index].slack);
        }
        return trial;
    }

    [[nodiscard]] Check checkWhole(const Plan& plan) { return trialOf(plan).check(); }

    /// While the plan fails, bisects to the candidate with which it begins to, and takes that out.
    void checkPlan() {
        constexpr int mostCulprits = 8;
        progress_("Verifying the plan");
        proof_.whole = checkWhole(proof_.plan);
        if (!proof_.whole.passed && lowering_.target != Lowering::Target::Plain && !request_.channelsLast) {
            retreat_ = proof_.whole.note;
            lowering_.channelsLast = false;
            lowering_.offers = Lowering::Offers::None;
            proof_.whole = checkWhole(proof_.plan);
        }
        for (int culprits = 0; !proof_.whole.passed && culprits < mostCulprits; ++culprits) {
            progress_("Looking for the fusion at fault");
            const std::vector<std::size_t> order = fusions_.chosenIn(runnablePart(fusions_, proof_.plan));
            std::size_t passing = 0;
            std::size_t failing = order.size();
            Check failure = proof_.whole;
            while (failing > passing + 1) {
                const std::size_t middle = (passing + failing) / 2;
                Plan first;
                for (const std::size_t index : order | std::views::take(middle)) {
                    choose(first, fusions_, index, true);
                }
                const Check check = checkWhole(first);
                (check.passed ? passing : failing) = middle;
                failure = check.passed ? failure : check;
            }
            if (failing == 0) {
                return;
            }
            Check& culprit = proof_.candidates.at(fusions_.candidates[order[failing - 1]].key);
            culprit.passed = false;
            culprit.note = "it passes alone, but with it the whole model fails: " + failure.note;
            choose(proof_.plan, fusions_, order[failing - 1], false);
            proof_.whole = checkWhole(proof_.plan);
        }
    }

    static constexpr const char* unseenWork =
        "The model does work that the recorder cannot see, as NumPy, vmap and tensor subclasses do. "
        "Verify a part of it that has none.";

    const std::shared_ptr<const Graph>& recording_;

    const KeptPass& kept_;
    const ProofRequest& request_;
    const std::vector<Rule>& rules_;
    const ProofSetting& setting_;
    const StageListener& progress_;
    Workshop workshop_;
    std::string retreat_; ///< Why the plan is not lowered for speed.
    Program unfused_;
    Lowering lowering_;
    Trace decisions_;
    Fusions fusions_;
    Proof proof_;
};

} // namespace

Proved prove(const std::shared_ptr<const Graph>& recording, const KeptPass& kept, const ProofRequest& request,
             const std::vector<Rule>& rules, const ProofSetting& setting) {
    return Prover(recording, kept, request, rules, setting).run();
}

std::shared_ptr<const Graph> readAgain(std::string_view bytes, std::string_view expected) {
    auto graph = std::make_shared<const Graph>(readRecording(bytes, "the new recording"));
    if (const auto& failure = graph->info().failure) {
        throw Error("The forward pass failed. " + failure->message, "Fix that, and record again.");
    }
    const std::string difference =
        expected.empty() ? "" : firstDifference(readRecording(expected, "the recording"), *graph);
    if (!difference.empty()) {
        throw Error("The model no longer matches the recording: " + difference + ".",
                    "Record it again. A model that differs from run to run needs a fixed seed.");
    }
    return graph;
}

} // namespace fusescope
