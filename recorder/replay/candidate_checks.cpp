#include "recorder/replay/candidate_checks.h"

#include "graph/lower/from_graph.h"
#include "graph/lower/kernels.h"
#include "recorder/capture/tensor_facts.h"

#include <fmt/format.h>

namespace fusescope {

void CandidateChecks::collect(const Stage& stage, std::string_view rule, std::span<const Match> matches) {
    if (rounds_.empty() || rounds_.back().stage.graph != stage.graph) {
        rounds_.push_back({stage});
    }
    for (const Match& match : matches) {
        // A rewrite into one of torch's ops is checked even where only a generated kernel would make it a
        // gain.
        if (match.claim.runnable ||
            (match.claim.generable && (request_.kernels || !match.rewrite.main().body))) {
            rounds_.back().matches.emplace_back(rule, match);
        }
    }
}

std::map<CandidateKey, Check> CandidateChecks::run(const Fusions& fusions, const Trace& decisions) && {
    for (const Candidate& candidate : fusions.candidates) {
        if (!candidate.refusal) {
            keys_.emplace(std::pair(candidate.rule, candidate.ops), candidate.key);
        }
    }
    std::set<CandidateKey> due;
    for (const Round& round : rounds_) {
        for (const auto& [rule, match] : round.matches) {
            if (const auto found = keys_.find({rule, round.stage.recordedOps(match.ops)});
                found != keys_.end()) {
                due.insert(found->second);
            }
        }
    }
    checkCount_ = due.size();
    for (const Round& round : rounds_) {
        checkEach(round, decisions);
    }
    return std::move(checks_);
}

/// Replays a stage once, and tries each of its matches on the operands that it really has there.
void CandidateChecks::checkEach(const Round& round, const Trace& decisions) {
    const Stage& stage = round.stage;
    std::vector<Gathering> gatherings;
    std::multimap<NodeId, std::size_t> byOp;
    for (const auto& [rule, match] : round.matches) {
        const auto found = keys_.find({rule, stage.recordedOps(match.ops)});
        if (found != keys_.end() && !checks_.contains(found->second)) {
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
        chooseKernels(whole,
                      {.kernels = Lowering::Kernels::Portable}); // No other pass, so that every op is met.
        for (std::size_t index = 0; index < whole.registers.size(); ++index) {
            registerOf[whole.registers[index].node] = Register(index);
        }
        const Tensors sources = sourcesFor(whole, kept_);
        const Executable program(std::move(whole), sources, kept_);
        program.run(program.start(), gather, [&](const Call& call, Registers& registers) {
            followDecisions(decisions, {program, Side::Names::Recording}, call, registers);
        });
    } catch (const std::exception& problem) {
        unreached = {
            .passed = false, .error = HUGE_VAL, .note = "the pass broke before it: " + briefly(problem)};
    }
    for (const Gathering& gathering : gatherings) {
        if (gathering.match != nullptr && gathering.match->claim.runnable) {
            checks_.try_emplace(gathering.candidate, unreached);
        }
    }
}

void CandidateChecks::checkOne(const Stage& stage, const Context& context, const Gathering& gathering) {
    setting_.progress(
        fmt::format("{} {} of {}", request_.times ? "Timing" : "Verifying", ++checksBegun_, checkCount_));
    const Match& match = *gathering.match;
    Trial trial{kept_, programOfOps(stage, match), programOfRewrite(stage, match), gathering.operands,
                gathering.operands};
    trial.lowering.kernels = request_.portable ? Lowering::Kernels::Portable : Lowering::Kernels::Fused;
    trial.slack = match.claim.slack;
    trial.tolerance = toleranceFor(context.graph, match.ops, false);
    const bool isComposite = match.rewrite.main().body != nullptr;
    const std::string kernel = request_.kernels && match.claim.generable ? generateFor(trial) : "";
    if (kernel.empty() && isComposite && !match.claim.runnable) {
        return;
    }
    // The rewrite holds the values of the small constants as numbers, so those stay as they are.
    for (const Register id : trial.before.sources) {
        const NodeId source = trial.before[id].node;
        if (context.constants.isConstant(source) && !context.graph.tensor(source).values() &&
            gathering.operands.contains(source)) {
            // A kernel is made for certain strides, and a perturbed copy has no gaps.
            if (kernel.empty() || gathering.operands.at(source).is_non_overlapping_and_dense()) {
                trial.constants.push_back(source);
            }
        } else if (context.graph.type(source).dtype == "bool" && context.constants.dependsOnInput(source)) {
            trial.inputs.emplace_back(source, source);
        }
    }
    Check& check = checks_[gathering.candidate] = trial.check();
    check.kernel = kernel;
    if (isComposite && !kernel.empty()) {
        check.errorInFloat64.reset(); // There, both sides ran the same ops.
    }
    if (request_.times && check.passed) {
        setting_.timed([&] { check.timing = trial.time(0.04); });
    }
}

/// Has the trial run a generated kernel, and returns its name. An empty string if there can be none.
std::string CandidateChecks::generateFor(Trial& trial) {
    Lowering generating{.target = Lowering::Target::Module, .generates = true};
    std::string name = workshop_.make(lower(trial.after, generating), trial.afterSources, kept_);
    if (!name.empty()) {
        trial.lowering = std::move(generating);
        trial.generate = workshop_.generator();
    }
    return name;
}

} // namespace fusescope
