#include "recorder/replay/trial.h"

#include "graph/lower/fold.h"
#include "recorder/capture/tensor_facts.h"
#include "recorder/replay/variation.h"

#include <c10/core/GradMode.h>

#include <chrono>
#include <fmt/format.h>

namespace fusescope {
namespace {

constexpr double float64Tolerance = 1e-10;
/// An error passes if it is at most this many times the original's own distance from float64.
constexpr double roundingsAllowed = 5;

bool usesBackEnd(const Call& call) {
    return call.kernel != nullptr;
}

double secondsOf(const Executable& program) {
    Registers registers = program.start();
    const auto start = std::chrono::steady_clock::now();
    const std::vector<at::Tensor> outputs = program.run(std::move(registers));
    const auto isOnDevice = [](const at::Tensor& output) {
        return output.defined() && !output.is_cpu() && output.numel() > 0;
    };
    if (const auto last = std::ranges::find_if(outputs.rbegin(), outputs.rend(), isOnDevice);
        last != outputs.rend()) {
        last->flatten().select(0, 0).item(); // Waits for the device.
    }
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The first program before, the second after, and any third as the control.
Timing race(const std::vector<Executable>& programs, double seconds, std::size_t fewestRounds,
            std::size_t mostRounds) {
    for (int warmUp = 0; warmUp < 2; ++warmUp) {
        std::ranges::for_each(programs, secondsOf);
    }
    std::vector<std::vector<double>> times(programs.size());
    for (std::size_t round = 0; round < fewestRounds || (seconds > 0 && round < mostRounds); ++round) {
        for (std::size_t turn = 0; turn < programs.size(); ++turn) { // Each goes first equally often.
            const std::size_t which = (round + turn) % programs.size();
            seconds -= times[which].emplace_back(secondsOf(programs[which]));
        }
    }
    return Timing::of(times);
}

/// What the two sides are run on.
struct Circumstance {
    const Tensors& before;
    const Tensors& after;
    std::string_view said;
    bool isMadeUp = false; ///< Its inputs are ours, so the original may fail on them, or give NaN.
};

struct Errors {
    std::optional<double> own;
    std::optional<double> inFloat64;
};

/// Compares in the model's dtype and in float64, and writes the first fault into the check.
Errors compare(const Trial& trial, const Circumstance& given, Check& check) {
    const bool isWhole = trial.isWholePass();
    const Side::Names names = isWhole ? Side::Names::Recording : Side::Names::OwnGraph;
    const Nans nans = given.isMadeUp ? Nans::Skipped : Nans::Compared;
    const auto judge = [&](double error, double tolerance, std::string_view precision) {
        if (!(error <= tolerance) && std::exchange(check.passed, false)) {
            check.note =
                std::isfinite(error)
                    ? fmt::format("the error is {:.2g}{}{}, and at most {:.2g} passes", error, precision,
                                  given.said, tolerance)
                    : fmt::format("one side has a NaN, an infinity or a shape that the other lacks{}{}",
                                  precision, given.said);
        }
        return error;
    };
    const auto remark = [&](const std::string& note) {
        check.note = check.passed && check.note.empty() ? note : check.note;
    };
    const double flipShare = isWhole ? 1e-3 : 5e-5;
    const double slack = trial.slack * (isWhole ? 100 : 10);
    const Executable fused(withSetupInline(trial.lowered()), given.after, trial.kept,
                           {.generate = trial.generate});
    const Executable plain(trial.before, given.before, trial.kept);
    Trace reference;
    try {
        reference = traceReference(plain, {fused, names});
    } catch (const std::exception& problem) {
        if (!given.isMadeUp) {
            throw;
        }
        remark("other inputs were skipped: " + briefly(problem));
        return {};
    }
    const double error = errorAgainst(reference, {fused, names}, flipShare, nans);
    const double tolerance = std::max(trial.tolerance, slack);
    if (given.isMadeUp && error <= tolerance) {
        return {error};
    }

    reference.outputs.clear();
    const ReplayOptions wide{.inFloat64 = true};
    const Executable fused64(withSetupInline(trial.lowered(Lowering::Kernels::Portable)), given.after,
                             trial.kept, wide);
    Trace reference64;
    try {
        reference64 = traceReference(Executable(trial.before, given.before, trial.kept, wide),
                                     {fused64, names}, &reference);
    } catch (const std::exception& problem) {
        judge(error, tolerance, "");
        remark("float64 was skipped: " + briefly(problem));
        return {error};
    }
    // No fusion can be blamed for the rounding that the original has too.
    const double measured = error > tolerance ? errorAgainst(reference64, {plain}, flipShare, nans) : 0;
    const double rounding = std::isfinite(measured) ? measured : 0;
    judge(error, std::max(tolerance, roundingsAllowed * rounding), "");
    if (error > tolerance) {
        remark(fmt::format("the error{} is above {:.2g}, but the original is itself {:.2g} from float64",
                           given.said, tolerance, rounding));
    }
    return {error, judge(errorAgainst(reference64, {fused64, names}, flipShare, nans),
                         (isWhole ? 10 * float64Tolerance : float64Tolerance) + slack, " in float64")};
}

/// A folded weight may be too small for float16. Results need not show that: on small inputs the original
/// loses as much, though on larger ones it does not.
void checkFoldedWeights(const Trial& trial, Check& check) {
    const Program program = trial.lowered(Lowering::Kernels::Portable);
    std::vector<Register> weights;
    const std::vector<std::vector<std::size_t>> readers = readersIn(program);
    for (const Call& call : program.setup) {
        for (const auto& [slot, result] : call.results) {
            if (const std::optional<TensorType>& type = program[result].type;
                type && type->dtype == "float16" && type->shape.size() > 1 &&
                !readers[result.index()].empty()) {
                weights.push_back(result);
            }
        }
    }
    if (weights.empty()) {
        return;
    }
    Registers own = Executable(program, trial.afterSources, trial.kept).start();
    Registers wide = Executable(program, trial.afterSources, trial.kept, {.inFloat64 = true}).start();
    for (const Register weight : weights) {
        if (const double error = relativeError(own[weight], wide[weight], Nans::Compared);
            error > trial.tolerance && std::exchange(check.passed, false)) {
            check.note = fmt::format(
                "float16 cannot hold the folded weight: its error is {:.2g}, and at most {:.2g} passes",
                error, trial.tolerance);
        }
    }
}

} // namespace

Check Trial::check() const {
    const c10::AutoGradMode noGradients(false);
    Check result;
    try {
        const Errors errors = compare(*this, {beforeSources, afterSources}, result);
        result.error = errors.own.value();
        result.errorInFloat64 = errors.inFloat64;
        if (!isWholePass() && errors.inFloat64) {
            checkFoldedWeights(*this, result);
        }

        Tensors changed;
        for (const NodeId constant : constants) {
            if (at::Tensor other = perturbed(beforeSources.at(constant), constant.index()); other.defined()) {
                changed[constant] = std::move(other);
            }
        }
        if (!changed.empty()) {
            changed.insert(beforeSources.begin(), beforeSources.end());
            result.errorPerturbed =
                compare(*this, {changed, changed, " with perturbed constants"}, result).own;
        }

        changed = beforeSources;
        Tensors changedAfter = afterSources;
        for (const auto& [old, fresh] : inputs) {
            changed[old] = changedAfter[fresh] = otherInput(beforeSources.at(old), old.index());
        }
        if (!inputs.empty()) {
            result.errorOnOtherInputs =
                compare(*this, {changed, changedAfter, " on other inputs", true}, result).own;
        }
    } catch (const std::exception& problem) {
        result = {.passed = false, .error = HUGE_VAL, .note = briefly(problem)};
    }
    return result;
}

Program Trial::lowered(std::optional<Lowering::Kernels> kernels) const {
    Lowering changed = lowering;
    changed.kernels = kernels.value_or(lowering.kernels);
    return lower(after, changed);
}

Timing Trial::time(double seconds) const {
    std::vector<Executable> programs;
    programs.emplace_back(before, beforeSources, kept);
    programs.emplace_back(lowered(), afterSources, kept, ReplayOptions{.generate = generate});
    if (lowering.kernels == Lowering::Kernels::Fused && isWholePass()) {
        Lowering unfused = lowering;
        unfused.kernels = Lowering::Kernels::Unfused;
        if (Program control = lower(before, unfused);
            lowering.channelsLast || std::ranges::any_of(control.calls, usesBackEnd)) {
            programs.emplace_back(std::move(control), beforeSources, kept);
        }
    } else if (lowering.kernels == Lowering::Kernels::Fused &&
               std::ranges::any_of(after.calls, usesBackEnd)) {
        programs.emplace_back(lowered(Lowering::Kernels::Unfused), afterSources, kept);
    }
    return race(programs, seconds, 9, 301);
}

double allowedError(const Graph& recording, const Program& pass, const KeptPass& kept) {
    const double tolerance = toleranceFor(recording, recording.ops(), true);
    try {
        const Tensors sources = sourcesFor(pass, kept);
        const Executable plain(pass, sources, kept);
        const Trace wide = traceReference(Executable(pass, sources, kept, {.inFloat64 = true}), {plain});
        const double rounding = errorAgainst(wide, {plain}, 1e-3, Nans::Skipped);
        return std::isfinite(rounding) ? std::max(tolerance, roundingsAllowed * rounding) : tolerance;
    } catch (const std::exception&) {
        return tolerance; // An op has no float64 kernel.
    }
}

double toleranceFor(const Graph& graph, std::span<const NodeId> ops, bool wholeModel) {
    double tolerance = float64Tolerance;
    for (const NodeId op : ops) {
        for (const NodeId result : graph.results(op)) {
            const std::string& dtype = graph.type(result).dtype;
            if (dtype.ends_with("float16") || dtype.starts_with("float8")) {
                return 2e-2;
            }
            tolerance = dtype == "float32" || dtype == "complex64" ? 1e-5 : tolerance;
        }
    }
    return wholeModel ? 10 * tolerance : tolerance;
}

} // namespace fusescope
