#include "recorder/replay/trial.h"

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

double secondsOf(const Program& program) {
    Registers registers = program.start();
    const auto start = std::chrono::steady_clock::now();
    const std::vector<at::Tensor> outputs = program.run(std::move(registers));
    if (!outputs.empty() && !outputs.back().is_cpu() && outputs.back().numel() > 0) {
        outputs.back().flatten().select(0, 0).item(); // Waits for the device.
    }
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double quantile(std::vector<double> values, double share) {
    std::ranges::sort(values);
    return values[static_cast<std::size_t>(std::lround(share * static_cast<double>(values.size() - 1)))];
}

/// Compares in both precisions on one set of sources, and writes the first fault into the check.
std::pair<double, std::optional<double>> compare(const Trial& trial, const Tensors& before,
                                                 const Tensors& after, std::string_view circumstance,
                                                 Check& check) {
    const bool isWhole = trial.names != nullptr;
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
    const Program fused(trial.after, after, trial.kept);
    const Program plain(trial.before, before, trial.kept);
    const Trace reference = traceReference(plain, {fused, trial.names});
    const double error = errorAgainst(reference, {fused, trial.names}, flipShare);
    const double tolerance = std::max(trial.tolerance, slack);

    const ReplayOptions wide{.inFloat64 = true};
    const Program fused64(lowered(trial.after, Backend::Plain), after, trial.kept, wide);
    Trace reference64;
    try {
        reference64 = traceReference(Program(lowered(trial.before, Backend::Plain), before, trial.kept, wide),
                                     {fused64, trial.names}, &reference);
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
    return {error, judge(errorAgainst(reference64, {fused64, trial.names}, flipShare),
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

Timing Trial::time(double seconds) const {
    constexpr std::size_t fewestRounds = 9;
    constexpr std::size_t mostRounds = 301;
    const ReplayOptions options{.foldAhead = true};
    std::vector<Program> programs;
    programs.emplace_back(before, beforeSources, kept, options);
    programs.emplace_back(after, afterSources, kept, options);
    if (usesOneDnn(after)) {
        programs.emplace_back(lowered(after, Backend::Control), afterSources, kept, options);
    }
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
    const auto speedup = [&](std::size_t which, double share) {
        std::vector<double> ratios(times[0].size());
        std::ranges::transform(times[0], times[which], ratios.begin(), std::divides());
        return quantile(std::move(ratios), share);
    };
    return {quantile(times[0], 0.5), quantile(times[1], 0.5),
            speedup(1, 0.5),         speedup(1, 0.25),
            speedup(1, 0.75),        programs.size() > 2 ? std::optional(speedup(2, 0.5)) : std::nullopt};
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
