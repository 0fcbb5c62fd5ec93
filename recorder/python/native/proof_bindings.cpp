#include "recorder/python/native/proof_bindings.h"

#include "graph/core/text.h"
#include "graph/export/fusion_json.h"
#include "recorder/python/native/protocol_bindings.h"
#include "recorder/python/native/values.h"
#include "recorder/replay/comparison.h"
#include "recorder/replay/delivery.h"
#include "recorder/replay/prover.h"

#include <pybind11/complex.h>
#include <pybind11/operators.h>
#include <pybind11/stl.h>

#include <format>

namespace fusescope {
namespace {

namespace py = pybind11;

py::object pythonArgument(const Argument& argument) {
    return std::visit(
        []<class Data>(const Data& data) -> py::object {
            if constexpr (std::is_same_v<Data, Argument::List>) {
                py::list items;
                for (const Argument& item : data) {
                    items.append(pythonArgument(item));
                }
                return items;
            } else {
                return py::cast(data, py::return_value_policy::copy);
            }
        },
        argument.data);
}

void defineDelivery(py::module_& module) {
    py::class_<Register>(module, "Register")

        .def(py::hash(py::self))
        .def("__eq__", [](Register a, Register b) { return a == b; }, py::is_operator());
    py::class_<Symbol>(module, "Symbol").def_readonly("name", &Symbol::name);
    py::class_<Call::Result>(module, "Result")
        .def_readonly("slot", &Call::Result::slot)
        .def_readonly("to", &Call::Result::to);
    py::class_<Call>(module, "Call")
        .def_property_readonly("name", [](const Call& self) { return self.schema->name; })
        .def_property_readonly("overload", [](const Call& self) { return self.schema->overload; })
        .def_readonly("results", &Call::results)
        .def_property_readonly("arguments", [](const Call& self) {
            py::dict arguments;
            for (const std::string& name : self.schema->arguments) {
                arguments[name.c_str()] = pythonArgument(self.argument(name));
            }
            return arguments;
        });
    py::class_<Program>(module, "Program")
        .def_readonly("inputs", &Program::inputs)
        .def_readonly("calls", &Program::calls)
        .def_readonly("outputs", &Program::outputs)
        // Users may have stored state dicts under these names.
        .def("name_of", [](const Program& self, Register id) {
            return printable(std::format("w{} {}", self[id].node.index(), self[id].name));
        });
    py::class_<Delivery>(module, "Delivery")
        .def_readonly("program", &Delivery::program)
        .def_readonly("tolerance", &Delivery::tolerance)
        .def_property_readonly("real_outputs",
                               [](const Delivery& self) { return toPython(self.realOutputs); })
        .def_property_readonly("random_state",
                               [](const Delivery& self) {
                                   return self.randomState.defined() ? toPython(self.randomState)
                                                                     : py::none();
                               })
        .def_property_readonly("constants", [](const Delivery& self) {
            py::dict constants;
            for (const auto& [id, tensor] : self.constants) {
                constants[py::cast(Register(id))] = toPython(tensor);
            }
            return constants;
        });
}

py::tuple proveFusions(const KeptPass& kept, const std::string& bytes, const std::string& expected,
                       ProofRequest request, const py::object& progress) {
    const auto recording = readAgain(bytes, expected);
    if (request.saves) {
        requireGeneral(*recording);
    }
    for (Group& group : request.groups) {
        group = groupOf(*recording, std::vector<NodeId>(group.ops.begin(), group.ops.end()), group.name);
    }
    const Proved proved = prove(recording, kept, request, rulesNamed(request.rules),
                                [&](const std::string& stage) { progress(stage); });
    const std::string report = writeToString(
        [&](Output& out) { writeFusionsJson(out, proved.fusions, proved.proof.plan, &proved.proof); });
    const bool delivers = request.saves && proved.proof.whole.passed;
    return py::make_tuple(report,
                          delivers ? std::optional(deliver(proved.program, *recording, kept)) : std::nullopt);
}

} // namespace

void defineProofs(pybind11::module_& module) {
    py::class_<KeptPass, std::shared_ptr<KeptPass>>(module, "KeptPass")
        .def("result", [](const KeptPass& self) { return toPython(self.result); });
    defineDelivery(module);
    module.def("prove", proveFusions);
    module.def("steady_allocator", steadyAllocator);
    module.def("relative_error", [](const py::handle& tensor, const py::handle& reference) {
        return relativeError(tensorOf(tensor), tensorOf(reference));
    });
}

} // namespace fusescope
