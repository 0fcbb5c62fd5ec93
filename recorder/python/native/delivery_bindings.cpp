#include "recorder/python/native/delivery_bindings.h"

#include "graph/core/text.h"
#include "recorder/python/native/protocol_bindings.h"
#include "recorder/python/native/values.h"
#include "recorder/replay/delivery.h"
#include "recorder/replay/witness.h"

#include <pybind11/complex.h>
#include <pybind11/operators.h>
#include <pybind11/stl.h>

#include <fmt/format.h>

namespace fusescope {
namespace {

namespace py = pybind11;

py::object pythonArgument(const Argument& argument) {
    return argument.visit([]<class Data>(const Data& data) -> py::object {
        if constexpr (std::is_same_v<Data, Argument::List>) {
            py::list items;
            for (const Argument& item : data) {
                items.append(pythonArgument(item));
            }
            return items;
        } else {
            return py::cast(data, py::return_value_policy::copy);
        }
    });
}

std::optional<RecordedId> unlessNone(RecordedId id) {
    return id ? std::optional(id) : std::nullopt;
}

template <class Key>
py::dict tensorDict(const std::map<Key, at::Tensor>& tensors) {
    py::dict dict;
    for (const auto& [key, tensor] : tensors) {
        dict[py::cast(Key(key))] = toPython(tensor);
    }
    return dict;
}

} // namespace

void defineDelivery(py::module_& module) {
    py::class_<Register>(module, "Register")
        .def(py::init<std::size_t>())
        .def(py::hash(py::self))
        .def("__eq__", [](Register a, Register b) { return a == b; }, py::is_operator());
    module.def("is_kernel", [](const std::string& name) {
        using enum OpKind;
        return std::ranges::count(std::array{OneDnnConv, OneDnnLinear, AddmmActivation},
                                  meaningOf(name).kind) > 0;
    });
    py::class_<Symbol>(module, "Symbol").def_readonly("name", &Symbol::name);
    py::class_<Call::Result>(module, "Result")
        .def_readonly("slot", &Call::Result::slot)
        .def_readonly("to", &Call::Result::to);
    py::class_<Call>(module, "Call")
        .def_property_readonly("name", [](const Call& self) { return self.schema->name; })
        .def_property_readonly("overload", [](const Call& self) { return self.schema->overload; })
        .def_property_readonly("recorded", [](const Call& self) { return unlessNone(self.recorded); })
        .def_property_readonly("is_reshape",
                               [](const Call& self) { return self.meaning().kind == OpKind::Reshape; })
        .def_readonly("results", &Call::results)
        .def_readonly("region", &Call::region)
        .def_readonly("packs", &Call::packs)
        .def_property_readonly(
            "body", [](const Call& self) { return self.body ? std::optional(*self.body) : std::nullopt; })
        .def_property_readonly("written",
                               [](const Call& self) {
                                   std::set<std::string> names;
                                   for (const std::string& name : self.schema->arguments) {
                                       if (self.argument(name).written) {
                                           names.insert(name);
                                       }
                                   }
                                   return names;
                               })
        .def_property_readonly("arguments", [](const Call& self) {
            py::dict arguments;
            for (const std::string& name : self.schema->arguments) {
                arguments[name.c_str()] = pythonArgument(self.argument(name));
            }
            return arguments;
        });
    py::class_<Body>(module, "Body")
        .def_readonly("calls", &Body::calls)
        .def_readonly("results", &Body::results);
    py::class_<Program>(module, "Program")
        .def_readonly("inputs", &Program::inputs)
        .def_readonly("written", &Program::dirty)
        .def_readonly("setup", &Program::setup)
        .def_readonly("calls", &Program::calls)
        .def_readonly("outputs", &Program::outputs)
        .def("recorded", [](const Program& self, Register id) { return unlessNone(self[id].recorded); })
        .def("is_the_models",
             [](const Program& self, Register id) {
                 return self[id].recorded && !self[id].name.empty() && !self[id].isMadeAnew;
             })
        .def("shape_of", [](const Program& self, Register id) { return self[id].type.value().shape; })
        // Users may have stored state dicts under these names.
        .def("name_of", [](const Program& self, Register id) {
            return printable(fmt::format("w{} {}", self[id].node.index(), self[id].name));
        });
    py::class_<Delivery>(module, "Delivery")
        .def_readonly("program", &Delivery::program)
        .def_readonly("fast", &Delivery::fast)
        .def_readonly("tolerance", &Delivery::tolerance)
        .def_readonly("draws", &Delivery::draws)
        .def_property_readonly("outputs", [](const Delivery& self) { return listOf(self.outputs); })
        .def_property_readonly("random_states",
                               [](const Delivery& self) {
                                   py::dict states;
                                   for (const auto& [device, state] : self.randomStates) {
                                       states[py::str(device)] = toPython(state);
                                   }
                                   return states;
                               })
        .def_property_readonly("constants", [](const Delivery& self) { return tensorDict(self.constants); })
        .def_property_readonly("copied_from",
                               [](const Delivery& self) { return tensorDict(self.copiedFrom); })
        .def_property_readonly("folded_from",
                               [](const Delivery& self) { return tensorDict(self.foldedFrom); })
        .def_property_readonly("baked", [](const Delivery& self) { return tensorDict(self.baked); });
    py::class_<Witness>(module, "Witness")
        .def(py::init([](const py::list& tensors) { return Witness(tensorsOf(tensors)); }))
        .def("holds",
             [](const Witness& self, const py::list& tensors) { return self.holds(tensorsOf(tensors)); })
        .def("is_expired", &Witness::isExpired);
}

} // namespace fusescope
