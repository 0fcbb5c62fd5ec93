#include "recorder/python/native/proof_bindings.h"

#include "graph/export/fusion_json.h"
#include "recorder/python/native/protocol_bindings.h"
#include "recorder/python/native/values.h"
#include "recorder/replay/comparison.h"
#include "recorder/replay/prover.h"
#include "recorder/replay/sources.h"

#include <pybind11/stl.h>

namespace fusescope {
namespace {

namespace py = pybind11;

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
    const bool describes = request.saves && proved.proof.whole.passed;
    return py::make_tuple(report, toPython(describes ? describeProgram(proved.fused, kept) : c10::IValue()));
}

} // namespace

void defineProofs(pybind11::module_& module) {
    py::class_<KeptPass, std::shared_ptr<KeptPass>>(module, "KeptPass")
        .def("result", [](const KeptPass& self) { return toPython(self.result); });
    module.def("prove", proveFusions);
    module.def("steady_allocator", steadyAllocator);
    module.def("relative_error", [](const py::handle& tensor, const py::handle& reference) {
        return relativeError(tensorOf(tensor), tensorOf(reference));
    });
}

} // namespace fusescope
