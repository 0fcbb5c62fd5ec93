#include "recorder/python/native/proof_bindings.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/axes.h"
#include "graph/core/text.h"
#include "graph/export/fusion_json.h"
#include "graph/fusion/plan/transfer.h"
#include "graph/lower/from_graph.h"
#include "recorder/capture/undo_log.h"
#include "recorder/python/native/chain_bindings.h"
#include "recorder/python/native/delivery_bindings.h"
#include "recorder/python/native/protocol_bindings.h"
#include "recorder/python/native/values.h"
#include "recorder/replay/delivery.h"
#include "recorder/replay/generality.h"
#include "recorder/replay/missed_result.h"
#include "recorder/replay/prover.h"
#include "recorder/replay/repetition.h"
#include "recorder/replay/trial.h"
#include "recorder/replay/variation.h"

#include <pybind11/functional.h>
#include <pybind11/stl.h>

namespace fusescope {
namespace {

namespace py = pybind11;

/// A recording with its values.
struct Pass {
    std::shared_ptr<const KeptPass> kept;
    std::shared_ptr<const Graph> graph;
};

std::string reportOf(const Graph& recording, const Fusions& fusions, const Proof& proof) {
    return writeToString([&](Output& out) { writeFusionsJson(out, recording, fusions, proof.plan, &proof); });
}

/// If `chosenOn` is not null, the request's plan and the report are in terms of that recording of the same
/// model.
py::tuple proveFusions(const Pass& pass, ProofRequest request, const ProofSetting& setting,
                       const Pass* chosenOn) {
    const std::vector<Rule> rules = rulesNamed(request.rules);
    const std::shared_ptr<const Graph>& named = chosenOn != nullptr ? chosenOn->graph : pass.graph;
    for (Group& group : request.groups) {
        group = groupOf(*named, std::vector<NodeId>(group.ops.begin(), group.ops.end()), group.name);
    }
    Proved proved;
    std::string report;
    if (chosenOn == nullptr) {
        proved = prove(pass.graph, *pass.kept, request, rules, setting);
        report = reportOf(*named, proved.fusions, proved.proof);
    } else {
        Fusions own = findFusions(named, rules, {}, {}, std::exchange(request.adopted, {}));
        setGroups(own, named, std::exchange(request.groups, {}));
        Fusions other = findFusions(pass.graph, rules);
        Fusions carried = own;
        if (request.kernels) {
            assumeKernels(carried);
            assumeKernels(other);
        }
        const Transfer transfer(*named, carried, *pass.graph, other);
        const Plan asked = request.plan ? Plan(*request.plan) : own.defaultPlan;
        request.plan = transfer.there(asked).keys();
        proved = prove(pass.graph, *pass.kept, request, rules, setting);
        if (request.portable) {
            dropKernelCaveats(own);
        }
        const Proof proof = transfer.back(proved.proof, asked);
        noteKernels(own, proof);
        report = reportOf(*named, own, proof);
    }
    const bool delivers = request.saves && proved.proof.whole.passed;
    return py::make_tuple(report, delivers ? std::optional(deliver(proved, *pass.graph, *pass.kept, setting))
                                           : std::nullopt);
}

/// The interpreter's lock is held throughout a proof.
CodeGenerator generatorOf(const py::function& generate) {
    return [generate](const Body& region, const std::vector<at::Tensor>& operands) {
        const auto [run, name, code, failure] =
            generate(Body(region), listOf(operands))
                .cast<std::tuple<py::object, std::string, std::string, std::string>>();
        return Generated{
            [run](const std::vector<at::Tensor>& given) { return tensorsOf(run(*listOf(given))); }, name,
            code, failure};
    };
}

/// The memory from before the pass that it writes to, as that is now.
UndoLog saveWritten(const Pass& pass) {
    const Aliases aliases(*pass.graph);
    UndoLog log;
    for (const auto& [node, tensor] : pass.kept->sources) {
        if (tensor.has_storage() && !aliases.writers(node).empty()) {
            log.save(tensor);
        }
    }
    return log;
}

void defineKeptPass(py::module_& module) {
    py::class_<UndoLog>(module, "UndoLog").def("restore", &UndoLog::restore);
    py::class_<Pass>(module, "Pass")
        .def(py::init(
            [](std::shared_ptr<KeptPass> kept, const std::string& bytes, const std::string& expected) {
                return Pass{std::move(kept), readAgain(bytes, expected)};
            }))
        .def("prove", proveFusions)
        .def("generality", [](const Pass& self) { return generalityOf(*self.graph, *self.kept); })
        .def("repeated_draw",
             [](const Pass& self) { return printable(repeatedDraw(*self.graph, *self.kept)); })
        .def("has_drawn", [](const Pass& self) { return !self.kept->randomness.empty(); })
        .def("save_written", saveWritten)
        .def("excuses",
             [](const Pass& self, double error) {
                 return error <= toleranceFor(*self.graph, self.graph->ops(), true) ||
                        error <= allowedError(*self.graph,
                                              programOfPass(Stage::of(self.graph), self.kept->aliasOffsets),
                                              *self.kept);
             })
        .def("first_departure",
             [](const Pass& self, const std::vector<std::pair<std::size_t, std::size_t>>& places) {
                 std::vector<PassStart> starts;
                 std::ranges::transform(places, std::back_inserter(starts), [](const auto& place) {
                     return PassStart{place.first, place.second};
                 });
                 return printable(firstDeparture(*self.graph, *self.kept, starts));
             })
        .def("write_to_left_over",
             [](const Pass& self, const Pass& first) {
                 return printable(writeToLeftOver(*self.graph, *self.kept, *first.kept));
             })
        .def("missed_result",
             [](const Pass& self, const Pass& later, std::size_t nodes, std::size_t outputs) {
                 return printable(
                     missedResult(self.graph, *self.kept, *later.graph, *later.kept, {nodes, outputs}));
             })
        .def("axis_names", [](const Pass& self, const std::string& dims) {
            AxisNames names = nameAxes(*self.graph, dims);
            std::map<std::string, std::vector<std::string>> byInput;
            for (const Terminal& input : self.graph->info().inputs) {
                byInput[input.name] = names[input.tensor];
            }
            return byInput;
        });
}

} // namespace

void defineProofs(pybind11::module_& module) {
    py::class_<KeptPass, std::shared_ptr<KeptPass>>(module, "KeptPass")
        .def("has_drawn", [](const KeptPass& self) { return !self.randomness.empty(); })
        .def("result", [](const KeptPass& self) { return toPython(self.result); });
    defineDelivery(module);
    py::class_<Generality::Branch>(module, "Branch")
        .def_readonly("taken", &Generality::Branch::taken)
        .def_readonly("is_by_chance", &Generality::Branch::isByChance)
        .def_property_readonly("text", [](const Generality::Branch& self) { return printable(self.text); });
    py::class_<Generality>(module, "Generality")
        .def_property_readonly("fault", [](const Generality& self) { return printable(self.fault); })
        .def_property_readonly("untraceable",
                               [](const Generality& self) { return printable(self.untraceable); })
        .def_readonly("checks", &Generality::checks)
        .def_readonly("branches", &Generality::branches)
        .def_readonly("shapes", &Generality::shapes)
        .def_readonly("has_hidden_sizes", &Generality::hasHiddenSizes);
    py::class_<ProofSetting>(module, "ProofSetting")
        .def(py::init<>())
        .def_readwrite("progress", &ProofSetting::progress)
        .def_readwrite("timed", &ProofSetting::timed)
        .def_readwrite("guards", &ProofSetting::guards)
        .def_readwrite("pinned", &ProofSetting::pinned)
        .def_readwrite("has_symbols", &ProofSetting::hasSymbols)
        .def_readwrite("sized", &ProofSetting::sized)
        .def("generate_with",
             [](ProofSetting& self, const py::function& generate) { self.generate = generatorOf(generate); });
    defineChain(module);
    defineKeptPass(module);
    module.def("check_rules",
               [](const std::vector<std::string>& names) { static_cast<void>(rulesNamed(names)); });

    module.def("relative_error", [](const py::handle& tensor, const py::handle& reference, bool skipsNans) {
        return relativeError(tensorOf(tensor), tensorOf(reference),
                             skipsNans ? Nans::Skipped : Nans::Compared);
    });
    module.def("other_input", [](const py::handle& tensor, std::uint64_t seed) {
        return toPython(otherInput(tensorOf(tensor), seed));
    });
}

} // namespace fusescope
