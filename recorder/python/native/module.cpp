// fusescope._native: the recorder, as the Python package uses it. _native.pyi gives the types.
#include "graph/analysis/passes.h"
#include "graph/core/error.h"
#include "graph/core/files.h"
#include "graph/core/fsr_reader.h"
#include "graph/core/text.h"
#include "recorder/capture/kept_pass.h"
#include "recorder/library/script_declarations.h"
#include "recorder/library/script_model.h"
#include "recorder/library/script_state.h"
#include "recorder/python/native/compile_bindings.h"
#include "recorder/python/native/model_walk.h"
#include "recorder/python/native/proof_bindings.h"
#include "recorder/python/native/protocol_bindings.h"
#include "recorder/python/native/python_host.h"
#include "recorder/python/native/report_bindings.h"
#include "recorder/python/native/values.h"

#include <pybind11/stl.h>

namespace fusescope {
namespace {

ModuleId moduleId(std::optional<std::size_t> index) {
    return index ? ModuleId(*index) : ModuleId();
}

void raiseInPython(std::exception_ptr thrown) {
    try {
        std::rethrow_exception(std::move(thrown));
    } catch (const Error& error) {
        const py::object kind = py::module_::import("fusescope._errors").attr("Error");
        const py::object raised =
            kind(printable(error.cause()), printable(error.nextStep()), codeName(error.code()));
        PyErr_SetObject(kind.ptr(), raised.ptr());
    }
}

struct Session {
    Session(const CaptureOptions& options, std::unique_ptr<PythonHost> owned)
        : host(owned.get()), kept(options.kept),
          capture(std::make_shared<Capture>(options, std::move(owned))) {}

    PythonHost* host;
    std::shared_ptr<KeptPass> kept;
    std::shared_ptr<Capture> capture;
    std::optional<Capture::Pause> pause;
};

/// `state` is a tuple of the session, the original function, and a capsule that is quicker to open than the
/// session.
PyObject* callModule(PyObject* state, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
    try {
        const auto& session =
            *static_cast<Session*>(PyCapsule_GetPointer(PyTuple_GET_ITEM(state, 2), nullptr));
        return session.host->callModule(*session.capture, PyTuple_GET_ITEM(state, 1), arguments, count,
                                        keywords);
    } catch (py::error_already_set& error) {
        error.restore();
    } catch (const std::exception& problem) {
        PyErr_SetString(PyExc_RuntimeError, problem.what());
    }
    return nullptr;
}

py::object wrapCall(const py::object& session, const py::object& original, const py::object& adopt,
                    const py::object& meet, const py::object& beforeModel, const py::object& afterModel) {
    session.cast<Session&>().host->connect({adopt, beforeModel, afterModel, meet});
    static PyMethodDef definition{"_call_impl",
                                  reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(callModule)),
                                  METH_FASTCALL | METH_KEYWORDS, nullptr};
    const auto function = py::reinterpret_steal<py::object>(PyCFunction_New(
        &definition, py::make_tuple(session, original, py::capsule(session.cast<Session*>())).ptr()));
    return py::reinterpret_steal<py::object>(PyInstanceMethod_New(function.ptr()));
}

/// For a TorchScript module inside a Python model. Returns a copy to run in its place, if that shows more and
/// does the same: it is frozen, and has no attribute that it could change.
std::optional<torch::jit::Module> declareScriptChild(Session& self, const torch::jit::Module& module,
                                                     std::size_t owner) {
    self.capture->declarePacked(module._ivalue());
    if (!isFrozen(module)) {
        return std::nullopt;
    }
    declareConstants(*self.capture, module, ModuleId(owner));
    if (module.type()->numAttributes() == 0 && module.get_methods().size() == 1 &&
        module.find_method("forward")) {
        return withAllOpsSeen(module);
    }
    return std::nullopt;
}

/// Before a frozen module runs as it is, and not as a copy.
void meetFrozen(Session& self) {
    if (self.host->readsScriptStacks.exchange(false)) {
        self.capture->note(
            "A frozen TorchScript module is seen only in part. If optimize_for_inference made it, "
            "its convolutions are missing here. Record that module by itself to see them.");
    }
}

void defineDeclarations(py::class_<Session>& session) {
    session.def("declare_module", [](Session& self, const py::handle& key, std::string path, std::string type,
                                     std::optional<std::size_t> parent, bool training, bool infers) {
        const ModuleDeclaration declaration{
            {std::move(path), std::move(type)}, moduleId(parent), training, infers};
        return self.capture->declareModule(key.ptr(), declaration).index();
    });
    session.def("declare_tensor", [](Session& self, const py::handle& tensor, Origin origin, std::string name,
                                     std::optional<std::size_t> owner) {
        self.capture->declareTensor(tensorOf(tensor), origin, std::move(name), moduleId(owner));
    });
    session.def("declare_registered", [](Session& self, const Kinds& kinds, const py::object& root,
                                         std::string path, std::optional<std::size_t> parent) {
        return declareRegistered(*self.capture, kinds, root, std::move(path), moduleId(parent));
    });
    session.def("declare_packed", [](Session& self, const torch::jit::Object& object) {
        self.capture->declarePacked(object._ivalue());
    });
    session.def("declare_script_child", declareScriptChild);
    session.def("meet_frozen", meetFrozen);
    session.def("declare_absent",
                [](Session& self, std::string name, std::int64_t entries, bool requiresGrad) {
                    self.capture->declareAbsent(std::move(name), entries, requiresGrad);
                });
    session.def("stand_in", [](Session& self, const py::handle& tensor, const std::string& parameter) {
        self.capture->standIn(tensorOf(tensor), parameter);
    });
    session.def("module_at", [](Session& self, const py::handle& module) {
        return self.capture->moduleAt(module.ptr()).index();
    });
    session.def("path_of",
                [](Session& self, std::size_t module) { return self.capture->pathOf(ModuleId(module)); });
    session.def("declare_script", [](Session& self, const torch::jit::Module& module) {
        const torch::jit::Module marked = withLayerMarkers(module);
        declareScriptModel(*self.capture, marked);
        return marked;
    });
    session.def("knows", [](Session& self, const py::handle& tensor) {
        return self.capture->knows(tensorOf(tensor));
    });
    session.def("note", [](Session& self, const std::string& text) { self.capture->note(text); });
}

void definePass(py::class_<Session>& session) {
    session.def("wrap_call", wrapCall);
    session.def("keep_to_this_thread",
                [](Session& self) { self.host->onlyThread = std::this_thread::get_id(); });
    session.def("start", [](Session& self) { self.capture->start(); });
    session.def("add_input", [](Session& self, const py::handle& tensor, const std::string& name) {
        self.capture->addInput(tensorOf(tensor), name);
    });
    session.def("add_output", [](Session& self, const py::handle& tensor, const std::string& name) {
        self.capture->addOutput(tensorOf(tensor), name);
    });
    session.def("enter_layer", [](Session& self, std::size_t module) {
        self.capture->enterLayer(ModuleId(module), Via::Call);
    });
    session.def("leave_layer", [](Session& self) { self.capture->leaveLayer(); });
    session.def("fix_site",
                [](Session& self, const std::optional<std::pair<std::string, std::uint32_t>>& site) {
                    self.host->fixSite(site ? self.capture->site({site->first, site->second}) : SiteId());
                });
    session.def("node_count", [](Session& self) { return self.capture->nodeCount(); });
    session.def("ops_since", [](Session& self, std::size_t node) {
        std::vector<std::size_t> ops;
        std::transform(std::ranges::lower_bound(self.kept->ops, NodeId(node)), self.kept->ops.end(),
                       std::back_inserter(ops), [](NodeId op) { return op.index(); });
        return ops;
    });
    session.def("node_of", [](Session& self, const py::handle& tensor) {
        const NodeId node = self.capture->nodeOf(tensorOf(tensor));
        return node ? std::optional(node.index()) : std::nullopt;
    });
    session.def("link_size", [](Session& self, std::size_t input, std::size_t dependent) {
        self.capture->linkSize(NodeId(input), NodeId(dependent));
    });
    session.def("pause", [](Session& self) { self.pause.emplace(); });
    session.def("resume", [](Session& self) { self.pause.reset(); });
    session.def("suspend", [](Session& self) { self.capture->suspend(); });
    session.def("go_on", [](Session& self) { self.capture->resume(); });
    session.def("set_stepping",
                [](Session& self, bool isStepping) { self.capture->setStepping(isStepping); });
    session.def("is_older", [](Session& self, const py::handle& node) {
        return self.capture->isOlderNode(threadOfNode(node),
                                         node.attr("_sequence_nr")().cast<std::uint64_t>());
    });
    session.def("set_use", [](Session& self, const py::handle& tensor, Use use) {
        self.capture->setUse(tensorOf(tensor), use);
    });
    session.def("note_gradient", [](Session& self, const py::handle& leaf, bool hasChanged) {
        self.capture->noteGradient(tensorOf(leaf), hasChanged);
    });
    session.def("note_arrival",
                [](Session& self, const std::string& parameter) { self.capture->noteArrival(parameter); });
    session.def("set_saved", [](Session& self, const py::handle& tensor, std::uint64_t node) {
        self.capture->setSaved(tensorOf(tensor), node);
    });
    session.def("fail", [](Session& self, const std::string& message) { self.capture->fail(message); });
    session.def("finish", [](Session& self) {
        self.pause.reset();
        const std::string bytes = self.capture->finish();
        self.host->release();
        return py::bytes(bytes);
    });
}

} // namespace
} // namespace fusescope

PYBIND11_MODULE(_native, module) {
    using namespace fusescope;
    py::register_local_exception_translator(raiseInPython);
    py::enum_<Origin>(module, "Origin")
        .value("PARAMETER", Origin::Parameter)
        .value("BUFFER", Origin::Buffer)
        .value("HELD", Origin::Held);
    py::enum_<Use>(module, "Use")
        .value("PARAMETER", Use::Parameter)
        .value("GRADIENT", Use::Gradient)
        .value("OPTIMIZER_STATE", Use::OptimizerState);
    module.def("write_file",
               [](const std::string& path, const std::string& bytes) { writeFile(path, bytes); });

    module.def("read_recording_file",
               [](const std::string& path) { return py::bytes(readRecordingFile(path)); });
    module.def("failure_of", [](const py::bytes& recording) {
        const Graph graph = readRecording(recording, "The recording");
        return graph.info().failure ? std::optional(printable(graph.info().failure->message)) : std::nullopt;
    });
    module.def("torch_of", [](const py::bytes& recording) {
        return printable(readRecording(recording, "The recording").fact("torch"));
    });
    module.def("is_recording", [] { return Capture::active() != nullptr; });
    module.def("run_unrecorded", [](const py::function& action) {
        const Capture::Pause pause;
        return action();
    });

    py::class_<Kinds>(module, "Kinds").def(py::init<const py::object&>());
    py::class_<Keeper>(module, "Keeper")
        .def(py::init<Kinds, const py::object&, const py::object&>())
        .def("changed_containers", &Keeper::changedContainers)
        .def("changed_tensors", &Keeper::changedTensors)
        .def("restore_composites", &Keeper::restoreComposites);

    py::class_<Session> session(module, "Session");
    session.def(
        py::init([](const std::string& file, std::map<std::string, std::string> facts, bool undoWrites,
                    bool onlyWatches, bool statistics, bool keeps, bool sketches, bool lifetimes,
                    bool backward, const py::object& unwrap, const py::object& isInternal) {
            return std::make_unique<Session>(
                CaptureOptions{file, std::move(facts), undoWrites, onlyWatches, statistics,
                               keeps ? std::make_shared<KeptPass>() : nullptr, sketches, lifetimes, backward},
                std::make_unique<PythonHost>(unwrap, isInternal));
        }));
    defineDeclarations(session);
    definePass(session);
    defineProtocol(module);
    defineProofs(module);
    defineCompilation(module);
    defineReports(module);
    session.def_readonly("kept", &Session::kept);
    py::class_<ScriptState>(module, "ScriptState")
        .def(py::init([](const torch::jit::Module& script) { return ScriptState(script._ivalue()); }))
        .def("restore", &ScriptState::restore);
    module.def("with_all_ops_seen", withAllOpsSeen);
    module.def("redirect_devices", [](const torch::jit::Module& script, const std::string& device) {
        redirectDevices(script, c10::Device(device));
    });
    module.def("warm_times", [](const std::string& first, const std::vector<std::string>& warm) {
        return py::bytes(warmTimesChunk(readRecording(first, "the recording"), warm));
    });
}
