// What torch.compile made of a recorded pass, in terms of the recording's ops.
#pragma once

#include "graph/core/ids.h"

#include <optional>
#include <string>
#include <vector>

// A .fsr file holds each struct's fields in the order of forEachField: add to the end, never reorder.
namespace fusescope {

/// One that Dynamo captured.
struct CompiledGraph {
    std::string backend;
    std::vector<RecordedId> ops;     ///< Of every time that it ran, in order.
    std::vector<RecordedId> removed; ///< Those of which nothing is left when Inductor comes to schedule.
    bool failed = false;

    static void forEachField(const auto& visit) {
        visit("backend", &CompiledGraph::backend);
        visit("ops", &CompiledGraph::ops);
        visit("removed", &CompiledGraph::removed);
        visit("failed", &CompiledGraph::failed);
    }
};

struct GraphBreak {
    std::string file;
    std::uint32_t line = 0;
    std::string kind; ///< Dynamo's name for it.
    std::string reason;
    std::string hint;
    std::optional<RecordedId> op; ///< The last before it, the first time that it is reached.
    bool skipsFunction = false;   ///< Dynamo cannot resume there, so the function around it runs eagerly.

    static void forEachField(const auto& visit) {
        visit("file", &GraphBreak::file);
        visit("line", &GraphBreak::line);
        visit("kind", &GraphBreak::kind);
        visit("reason", &GraphBreak::reason);
        visit("hint", &GraphBreak::hint);
        visit("op", &GraphBreak::op);
        visit("skips_function", &GraphBreak::skipsFunction);
    }
};

/// What the compiled code calls. On the CPU, one function may hold several kernels, one after another.
struct CompiledFunction {
    std::string name;
    std::string code;
    std::optional<double> seconds; ///< The median of some warm calls.

    static void forEachField(const auto& visit) {
        visit("name", &CompiledFunction::name);
        visit("code", &CompiledFunction::code);
        visit("seconds", &CompiledFunction::seconds);
    }
};

/// One of the scheduler's groups, or a call of a library.
struct CompiledKernel {
    std::string name; ///< No other has it.
    bool isLibrary = false;
    std::uint32_t graph = 0;
    std::optional<std::uint32_t> function;
    std::vector<std::vector<RecordedId>> calls; ///< Its ops, for each time that its graph ran.

    static void forEachField(const auto& visit) {
        visit("name", &CompiledKernel::name);
        visit("is_library", &CompiledKernel::isLibrary);
        visit("graph", &CompiledKernel::graph);
        visit("function", &CompiledKernel::function);
        visit("calls", &CompiledKernel::calls);
    }
};

/// Two kernels, of which the second reads what the first writes.
struct KernelPair {
    std::uint32_t first = 0;
    std::uint32_t second = 0;
    std::string reason; ///< Why they are not one, as Inductor logged it. Empty if it logged nothing.

    static void forEachField(const auto& visit) {
        visit("first", &KernelPair::first);
        visit("second", &KernelPair::second);
        visit("reason", &KernelPair::reason);
    }
};

/// A recompile, with the guard that failed, or an error.
struct CompilerEvent {
    std::string text;
    std::string function;         ///< The one that was compiled again.
    std::optional<RecordedId> op; ///< The first after a recompile, or the one that caused an error.

    static void forEachField(const auto& visit) {
        visit("text", &CompilerEvent::text);
        visit("function", &CompilerEvent::function);
        visit("op", &CompilerEvent::op);
    }
};

struct Compilation {
    std::string options; ///< For people to read.
    double seconds = 0;  ///< That compiling took, with no cache.
    std::vector<CompiledGraph> graphs;
    std::vector<GraphBreak> breaks;
    std::vector<CompiledFunction> functions;
    std::vector<CompiledKernel> kernels;
    std::vector<KernelPair> pairs;
    std::vector<RecordedId> outside; ///< The ops that run in no graph.
    std::vector<CompilerEvent> recompiles;
    std::vector<CompilerEvent> errors;

    static void forEachField(const auto& visit) {
        visit("options", &Compilation::options);
        visit("seconds", &Compilation::seconds);
        visit("graphs", &Compilation::graphs);
        visit("breaks", &Compilation::breaks);
        visit("functions", &Compilation::functions);
        visit("kernels", &Compilation::kernels);
        visit("pairs", &Compilation::pairs);
        visit("outside", &Compilation::outside);
        visit("recompiles", &Compilation::recompiles);
        visit("errors", &Compilation::errors);
    }
};

} // namespace fusescope
