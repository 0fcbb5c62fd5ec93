#include "recorder/replay/trial.h"

#include "graph/lower/fold.h"
#include "recorder/capture/tensor_facts.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/GradMode.h>

#include <chrono>
#include <format>

namespace fusescope {
namespace {

constexpr double float64Tolerance = 1e-10;

/// Untrained weights hide errors: a fresh batch norm changes next to nothing. Adding only what is
/// positive keeps a variance one.
Tensors perturbed(const Tensors& sources, const std::vector<NodeId>& constants) {
    const at::Generator generator = at::detail::createCPUGenerator(1);
    Tensors changed;
    for (const NodeId name : constants) {
        const at::Tensor tensor = sources.at(name).detach();
        const bool usable =
            tensor.is_floating_point() && tensor.layout() == c10::kStrided && tensor.numel() > 0;
        const double size = usable ? tensor.abs().mean(c10::kDouble).item<double>() : HUGE_VAL;
        const auto uniform = [&](double low, double high) {
            return tensor.new_empty(tensor.sizes(), tensor.options().device(c10::kCPU))
                .uniform_(low, high, generator)
                .to(tensor.device());
        };
        if (size < 1e4) { // Anything larger is a mask.
            changed[name] = tensor.mul(uniform(0.5, 1.5)).add_(uniform(0, size > 0 ? size / 4 : 0.5));
        }
    }
    return changed;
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

/// Compares in both precisions on one set of sources, and writes the first fault into the check.
std::pair<double, std::optional<double>> compare(const Trial& trial, const Tensors& before,
                                                 const Tensors& after, std::string_view circumstance,
                                                 Check& check) {
    const bool isWhole = trial.isWholePass();
    const Side::Names names = isWhole ? Side::Names::Recording : Side::Names::OwnGraph;
    const auto judge = [&](double error, double tolerance, std::string_view precision) {
        if (!(error <= tolerance) && std::exchange(check.passed, false)) {
            check.note =
                std::isfinite(error)
                    ? std::format("the error is {:.2g}{}{}, and at most {:.2g} passes", error, precision,
                                  circumstance, tolerance)
                    : std::format("one side has a NaN, an infinity or a shape that the other lacks{}{}",
                                  precision, circumstance);
        }
        return error;
    };
    const double flipShare = isWhole ? 1e-3 : 5e-5;
    const double slack = trial.slack * (isWhole ? 100 : 10);
    const Executable fused(withSetupInline(trial.lowered()), after, trial.kept);
    const Executable plain(trial.before, before, trial.kept);
    const Trace reference = traceReference(plain, {fused, names});
    const double error = errorAgainst(reference, {fused, names}, flipShare);
    const double tolerance = std::max(trial.tolerance, slack);

    const ReplayOptions wide{.inFloat64 = true};
    const Executable fused64(withSetupInline(trial.lowered(Lowering::Kernels::Portable)), after, trial.kept,
                             wide);
    Trace reference64;
    try {
        reference64 =
            traceReference(Executable(trial.before, before, trial.kept, wide), {fused64, names}, &reference);
    } catch (const std::exception& problem) {
        judge(error, tolerance, "");
        check.note = check.passed ? "float64 was skipped: " + briefly(problem) : check.note;
        return {error, std::nullopt};
    }
    // Some models magnify their own rounding past the tolerance, and no fusion can be blamed for that.
    const bool isNearMiss = isWhole && error > tolerance && error <= std::min(10 * tolerance, 1e-3);
    const double rounding = isNearMiss ? errorAgainst(reference64, {plain}, flipShare) : 0;
    judge(error, std::max(tolerance, 4 * rounding), "");
    if (isNearMiss && check.passed) {
        check.note = std::format("the error is above {:.2g}, but the original's own rounding is {:.2g}",
                                 tolerance, rounding);
    }
    return {error, judge(errorAgainst(reference64, {fused64, names}, flipShare),
                         (isWhole ? 10 * float64Tolerance : float64Tolerance) + slack, " in float64")};
}

} // namespace

Check Trial::check() const {
    const c10::AutoGradMode noGradients(false);
    Check result;
    try {
        std::tie(result.error, result.errorInFloat64) =
            compare(*this, beforeSources, afterSources, "", result);
        if (Tensors changed = perturbed(beforeSources, constants); !changed.empty()) {
            changed.insert(beforeSources.begin(), beforeSources.end());
            result.errorPerturbed =
                compare(*this, changed, changed, " with perturbed constants", result).first;
        }
    } catch (const std::exception& problem) {
        result = {.passed = false, .error = HUGE_VAL, .note = briefly(problem)};
    }
    return result;
}

Program Trial::lowered(Lowering::Kernels kernels) const {
    Lowering changed = lowering;
    changed.kernels = kernels;
    return lower(after, changed);
}

Timing Trial::time(double seconds) const {
    std::vector<Executable> programs;
    programs.emplace_back(before, beforeSources, kept);
    programs.emplace_back(lowered(), afterSources, kept);
    if (std::ranges::any_of(after.calls, [](const Call& call) { return call.kernel != nullptr; })) {
        programs.emplace_back(lowered(Lowering::Kernels::Unfused), afterSources, kept);
    }
    return race(programs, seconds, 9, 301);
}

bool Trial::gainsFromChannelsLast() const {
    Program plain = lower(after, {.outputs = lowering.outputs});
    Program converted = lower(after, {.channelsLast = true, .outputs = lowering.outputs});
    if (converted.setup.size() == plain.setup.size()) {
        return false; // It has no convolution that could change.
    }
    // The module makes each further call from Python, which this timing does not see.
    constexpr double secondsPerCall = 5e-6;
    const double overhead =
        secondsPerCall * static_cast<double>(std::ssize(converted.calls) - std::ssize(plain.calls));
    try {
        std::vector<Executable> programs;
        programs.emplace_back(std::move(plain), afterSources, kept);
        programs.emplace_back(std::move(converted), afterSources, kept);
        const Timing timing = race(programs, 5, 3, 25);
        return timing.before * (1 - (1 / timing.speedup)) > overhead;
    } catch (const std::exception&) {
        return false; // If the plain one fails too, its check will say why.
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
