#include "recorder/python/native/protocol_bindings.h"

#include "graph/protocol/mailbox.h"
#include "recorder/capture/kept_pass.h"
#include "recorder/capture/tensor_facts.h"
#include "recorder/models/inputs.h"
#include "recorder/models/native_model.h"
#include "recorder/models/native_pass.h"
#include "recorder/python/native/values.h"

#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>
#include <torch/csrc/jit/api/module.h>

namespace fusescope {
namespace {

namespace py = pybind11;

void defineNativeModel(py::module_& module) {
    py::class_<NativeModel>(module, "NativeModel")
        .def(py::init(&NativeModel::load))
        .def_readonly("input_names", &NativeModel::inputNames)
        .def("inputs",
             [](const NativeModel& self) { return toPython(c10::ivalue::Tuple::create(self.inputs)); })
        .def("script",
             [](const NativeModel& self) { return self.script ? py::cast(*self.script) : py::none(); })
        .def("record_kept", [](const NativeModel& self) {
            const auto kept = std::make_shared<KeptPass>();
            return py::make_tuple(py::bytes(self.record({.kept = kept}).bytes()), kept);
        });
    // Autograd refuses a backward pass from a thread that holds the interpreter's lock.
    module.def("record_natively", recordNatively, py::call_guard<py::gil_scoped_release>());
    module.def("make_input", [](const InputSpec& spec, const std::string& name,
                                const std::string& exampleType, const std::string& floatType,
                                std::int64_t indexLimit) {
        return toPython(makeInput(spec, name,
                                  exampleType.empty() ? std::nullopt : std::optional(dtypeNamed(exampleType)),
                                  {dtypeNamed(floatType), indexLimit}));
    });
}

} // namespace

void defineProtocol(pybind11::module_& module) {
    py::enum_<Source::Kind> kind(module, "SourceKind");
    for (std::size_t index = 0; index < Source::kindNames.size(); ++index) {
        kind.value(std::string(Source::kindNames[index]).c_str(), static_cast<Source::Kind>(index));
    }
    defineMessage<Request>(module, "Request");
    defineMessage<InputSpec>(module, "InputSpec");
    defineMessage<Source>(module, "Source");
    defineMessage<Group>(module, "Group");
    defineMessage<ProofRequest>(module, "ProofRequest");
    defineMessage<WorkOrder>(module, "WorkOrder");
    module.def("passes_after", &WorkOrder::passesAfter);
    py::class_<Mailbox>(module, "Mailbox")
        .def(py::init<std::filesystem::path>())
        .def("order", &Mailbox::order)
        .def("report_stage", &Mailbox::reportStage)
        .def("report_files_read", &Mailbox::reportFilesRead)
        .def("report_error",
             [](const Mailbox& self, const std::string& cause, const std::string& nextStep,
                const std::string& code) { self.reportError({cause, nextStep, errorCodeNamed(code)}); })
        .def_readonly("recording", &Mailbox::recording)
        .def_readonly("expected", &Mailbox::expected)
        .def_readonly("proof", &Mailbox::proof)
        .def_readonly("fused_model", &Mailbox::fusedModel);
    defineNativeModel(module);
}

} // namespace fusescope
