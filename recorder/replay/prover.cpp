#include "recorder/replay/prover.h"

#include "graph/analysis/passes.h"
#include "graph/core/error.h"
#include "graph/core/fsr_reader.h"
#include "graph/core/text.h"
#include "graph/fusion/plan/apply.h"
#include "graph/lower/from_graph.h"
#include "graph/lower/kernels.h"
#include "recorder/capture/tensor_facts.h"
#include "recorder/replay/trial.h"

#include <fmt/format.h>

namespace fusescope {
namespace {

/// The legal matches of one stage.
struct Round {
    Stage stage;
    std::vector<std::pair<std::string, Match>> matches;
};

/// A match whose operands are being gathered as its stage is replayed.
struct Gathering {
    CandidateKey candidate;
    const Match* match;
    Tensors operands;
    Copier copy;
};

class Prover {
public:
    Prover(const std::shared_ptr<const Graph>& recording, const KeptPass& kept, const ProofRequest& request,
           const std::vector<Rule>& rules, const ProofSetting& setting)
        : recording_(recording), kept_(kept), request_(request), rules_(rules), setting_(setting),
          progress_(setting.progress) {}

    Proved run() && {
        lowering_.kernels = request_.portable ? Lowering::Kernels::Portable : Lowering::Kernels::Fused;
        progress_("Replaying the pass");
        replay();
        std::vector<Round> rounds;
        const MatchListener collect = [&](const Stage& stage, std::string_view rule,
                                          std::span<const Match> matches) {
            if (rounds.empty() || rounds.back().stage.graph != stage.graph) {
                rounds.push_back({stage});
            }
            for (const Match& match : matches) {
                if (match.claim.runnable) {
                    rounds.back().matches.emplace_back(rule, match);
                }
            }
        };
        fusions_ = findFusions(recording_, rules_, {}, collect);
        setGroups(fusions_, recording_, request_.groups, collect);
        if (request_.portable) {
            dropKernelCaveats(fusions_);
        }
        proof_.plan = request_.plan.value_or(fusions_.defaultPlan);
        static_cast<void>(
            fusions_.chosenIn(proof_.plan)); // A plan for another pass fails before any long work.
        blockPinned();
        for (const Candidate& candidate : fusions_.candidates) {
            if (candidate.runnable && !candidate.refusal) {
                runnable_.emplace(std::pair(candidate.rule, candidate.ops), candidate.key);
            }
        }
        for (const Round& round : rounds) {
            checkEach(round);
        }
        choosePlan();
        chooseLowering();
        checkPlan();
        const Trial trial = trialOf(proof_.plan);
        if (request_.times && proof_.whole.passed) {
            progress_("Timing the plan");
            setting_.timed([&] { proof_.whole.timing = trial.time(1.5); });
        }
        Program program = trial.lowered();
        proof_.lowering = program.passes;
        proof_.fusionsRun = runnablePart(fusions_, proof_.plan).size();
        return {std::move(fusions_), std::move(proof_), std::move(program)};
    }

private:
    void replay() {
        const Graph& graph = *recording_;
        if (std::ranges::any_of(kept_.sources, [](const auto& source) { return source.second.is_meta(); })) {
            throw Error("The pass ran on meta tensors, which hold no values to verify with.",
                        "Use --device cpu.", ErrorCode::Options);
        }
        if (graph.info().outputs.empty()) {
            throw Error("The pass returned no tensor, so there is nothing to compare.",
                        "Make the model return its result.");
        }
        unfused_ = programOfPass(Stage::of(recording_), kept_.aliasOffsets);
        const Tensors sources = sourcesFor(unfused_, kept_);
        std::vector<at::Tensor> outputs;
        try {
            const Executable program(unfused_, sources, kept_);
            decisions_ = traceReference(program, {program});
            decisions_.compared.clear();
            outputs = std::exchange(decisions_.outputs, {});
            if (!std::ranges::equal(outputs, kept_.outputs, sameBits) && !kept_.gradients.empty()) {
                outputs = Executable(unfused_, sources, kept_, {.gradients = true}).run();
            }
        } catch (const std::exception& problem) {
            throw Error("The pass cannot be replayed: " + briefly(problem), unseenWork);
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
            if (op != candidate.ops.end() && candidate.runnable && !candidate.refusal) {
                choose(proof_.plan, fusions_, index, false);
                candidate.refusal = Refusal{mention(*recording_, *op) + " " + pinned.at(*op), *op};
            }
        }
        std::set<RecordedId>& fixed = lowering_.pinned.emplace();
        for (const NodeId op : recording_->ops()) {
            if (pinned.contains(RecordedId(op)) || takesSize(*recording_, op)) {
                fixed.emplace(op);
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

    /// Replays a stage once, and tries each of its matches on the operands that it really has there.
    void checkEach(const Round& round) {
        const Stage& stage = round.stage;
        std::vector<Gathering> gatherings;
        std::multimap<NodeId, std::size_t> byOp;
        for (const auto& [rule, match] : round.matches) {
            const auto found = runnable_.find({rule, stage.recordedOps(match.ops)});
            if (found != runnable_.end() && !proof_.candidates.contains(found->second)) {
                for (const NodeId op : match.ops) {
                    byOp.emplace(op, gatherings.size());
                }
                gatherings.push_back({found->second, &match});
            }
        }
        if (gatherings.empty()) {
            return;
        }
        const Context context(*stage.graph);
        std::unordered_map<NodeId, Register> registerOf;
        const auto gather = [&](const Call& call, Registers& registers) {
            while (!byOp.empty() && call.node && byOp.begin()->first <= call.node) {
                const auto [op, index] = *byOp.begin();
                byOp.erase(byOp.begin());
                Gathering& gathering = gatherings[index];
                for (const NodeId operand :
                     op == call.node ? distinctOperands(context.graph, op) : std::vector<NodeId>()) {
                    if (!std::ranges::binary_search(gathering.match->ops,
                                                    context.graph.tensor(operand).producer)) {
                        const bool changes = !context.aliases.writers(operand).empty();
                        const at::Tensor& tensor = registers[registerOf.at(operand)];
                        gathering.operands.try_emplace(operand, changes ? gathering.copy(tensor) : tensor);
                    }
                }
                if (op == gathering.match->ops.back()) {
                    checkOne(stage, context, std::exchange(gathering, {gathering.candidate}));
                }
            }
        };
        Check unreached{.note = "it has no result of its own to compare"};
        try {
            Program whole = programOfPass(stage, kept_.aliasOffsets);
            chooseKernels(
                whole, {.kernels = Lowering::Kernels::Portable}); // No other pass, so that every op is met.
            for (std::size_t index = 0; index < whole.registers.size(); ++index) {
                registerOf[whole.registers[index].node] = Register(index);
            }
            const Tensors sources = sourcesFor(whole, kept_);
            const Executable program(std::move(whole), sources, kept_);
            program.run(program.start(), gather, [&](const Call& call, Registers& registers) {
                followDecisions(decisions_, {program, Side::Names::Recording}, call, registers);
            });
        } catch (const std::exception& problem) {
            unreached = {
                .passed = false, .error = HUGE_VAL, .note = "the pass broke before it: " + briefly(problem)};
        }
        for (const Gathering& gathering : gatherings) {
            proof_.candidates.try_emplace(gathering.candidate, unreached);
        }
    }

    void checkOne(const Stage& stage, const Context& context, const Gathering& gathering) {
        progress_(fmt::format("{} {} of {}", request_.times ? "Timing" : "Verifying",
                              proof_.candidates.size() + 1, runnable_.size()));
        const Match& match = *gathering.match;
        Trial trial{kept_, programOfOps(stage, match), programOfRewrite(stage, match), gathering.operands,
                    gathering.operands};
        trial.lowering.kernels = lowering_.kernels;
        trial.slack = match.claim.slack;
        trial.tolerance = toleranceFor(context.graph, match.ops, false);
        // The rewrite holds the values of the small constants as numbers, so those stay as they are.
        for (const Register id : trial.before.sources) {
            const NodeId source = trial.before[id].node;
            if (context.constants.isConstant(source) && !context.graph.tensor(source).values &&
                gathering.operands.contains(source)) {
                trial.constants.push_back(source);
            } else if (context.graph.type(source).dtype == "bool" &&
                       context.constants.dependsOnInput(source)) {
                trial.inputs.emplace_back(source, source);
            }
        }
        Check& check = proof_.candidates[gathering.candidate] = trial.check();
        if (request_.times && check.passed) {
            setting_.timed([&] { check.timing = trial.time(0.04); });
        }
    }

    void choosePlan() {
        Plan& plan = proof_.plan;
        for (const auto& [key, check] : proof_.candidates) {
            if (!check.passed) {
                choose(plan, fusions_, fusions_.positions.at(key), false);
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
        lowering_.channelsLast = request_.channelsLast.value_or(false);
        if (!request_.channelsLast && !request_.portable && (request_.times || request_.saves)) {
            progress_("Choosing the layout");
            lowering_.channelsLast = trialOf(proof_.plan).gainsFromChannelsLast();
        }
    }

    [[nodiscard]] Trial trialOf(const Plan& plan) const {
        const Stage fused = applyPlan(recording_, fusions_, runnablePart(fusions_, plan), rules_);
        Trial trial{kept_, unfused_, programOfPass(fused, kept_.aliasOffsets)};
        trial.beforeSources = sourcesFor(trial.before, kept_);
        trial.afterSources = sourcesFor(trial.after, kept_);
        trial.lowering = lowering_;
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

    [[nodiscard]] Check checkWhole(const Plan& plan) const { return trialOf(plan).check(); }

    /// While the plan fails, bisects to the candidate with which it begins to, and takes that out.
    void checkPlan() {
        constexpr int mostCulprits = 8;
        progress_("Verifying the plan");
        proof_.whole = checkWhole(proof_.plan);
        if (!proof_.whole.passed && lowering_.channelsLast && !request_.channelsLast) {
            lowering_.channelsLast = false;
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
    Program unfused_;
    Lowering lowering_;
    Trace decisions_;
    Fusions fusions_;
    std::map<std::pair<std::string, std::vector<RecordedId>>, CandidateKey> runnable_;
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
