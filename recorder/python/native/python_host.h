// Drives a Capture from Python: layer calls, direct method calls, and call sites.
#pragma once

#include "recorder/capture/capture.h"
#include "recorder/library/script_sites.h"

#include <c10/util/flat_hash_map.h>
#include <pybind11/pybind11.h>

#include <atomic>
#include <thread>
#include <unordered_map>

namespace fusescope {

namespace py = pybind11;

/// The interpreter's lock is the Capture's lock. A second lock would deadlock with it, because
/// copying a tensor can take the interpreter's.
class PythonHost : public Host {
public:
    struct Callbacks {
        py::object adopt;       ///< (module, parent id): declares a module that was not known.
        py::object beforeModel; ///< (module, args, kwargs), for a call inside no other. May be None.
        py::object afterModel;  ///< (result), likewise.
        py::object meet;        ///< (parameter): one that was not declared.
    };

    /// `unwrap(tensor)` gives a subclass's `Unwrapped`, as `shaped` and `parts`. `isInternal(file name)` is
    /// true for torch's and our own files.
    PythonHost(py::object unwrap, py::object isInternal)
        : unwrap_(std::move(unwrap)), isInternal_(std::move(isInternal)) {}

    /// Only once the pass has started, so that release() is sure to follow. They lead back to this host, and
    /// Python's collector cannot see that cycle.
    void connect(Callbacks callbacks) { callbacks_ = std::move(callbacks); }

    int lock() override;
    void unlock(int ticket) override;
    bool runsOnThisThread() override;
    bool runsForkedWork() override;
    SiteId locate(Capture& capture) override;
    bool isInStepMethod() override { return isInStepMethod_; }
    void meet(const at::Tensor& tensor) override;
    void unwrap(Unwrapped& contents) override;

    /// Runs `original`, which is `nn.Module._call_impl`, as one layer. Follows the vectorcall protocol.
    PyObject* callModule(Capture& capture, PyObject* original, PyObject* const* arguments, Py_ssize_t count,
                         PyObject* keywords);

    /// Gives the following ops this site, in place of the Python stack's. For exported programs.
    void fixSite(SiteId site) { fixedSite_ = site; }
    /// Drops every Python object, so that any thread may destroy this host. That waits until no thread is
    /// inside a Lock: one that ran Python there may have let this one in.
    void release();

    /// Asking where the interpreter is would read freed memory inside a frozen module that was not copied:
    /// see script_model.h.
    std::atomic<bool> readsScriptStacks = true;
    std::optional<std::thread::id> onlyThread; ///< If set, no other's ops are seen. Set it before the pass.

private:
    struct Code {
        py::object object; ///< Held so that its address is not reused.
        std::string file;
        bool internal = false;
        bool isMethod = false;
        std::string method;                    ///< Its name, if it is one, and no wrapper.
        bool isStep = false;                   ///< A method of that name.
        bool takesClosure = false;             ///< As its first argument after `self`.
        bool manages = false;                  ///< It converts, saves or loads a module, and does not run it.
        ska::flat_hash_map<int, SiteId> sites; ///< By bytecode offset.
    };
    /// A method of a module that was entered without calling the module.
    struct Method {
        py::object frame; ///< Held, likewise, so that two calls from one line stay two.
        ModuleId module;
        std::string_view name;
    };
    /// One module call, and the methods that are open directly inside it.
    struct Level {
        PyFrameObject* boundary = nullptr; ///< The frame that made the call.
        const PyObject* self = nullptr;
        ModuleId module;
        SiteId site; ///< The innermost line of the user's at the boundary or outside it.
        std::vector<Method> methods;
        const PyObject* wrapped = nullptr;      ///< The code of `_call_impl`.
        const PyFrameObject* wrapper = nullptr; ///< Its frame, once seen. A finalizer's may take its address.
    };

    /// Those since the last module call.
    struct Frames {
        SiteId site;
        const PyFrameObject* wrapper = nullptr;
        c10::SmallVector<Method, 4>
            methods; ///< Innermost first. Of several frames of one module, the outermost.
    };

    Frames readFrames(Capture& capture, bool isEntering);
    [[nodiscard]] bool isInScript() const;
    [[nodiscard]] bool onlyWatches() const {
        return callbacks_.beforeModel && !callbacks_.beforeModel.is_none();
    }
    void dropObjects();
    std::vector<Level>& levels();
    Code& codeOf(PyFrameObject* frame);
    SiteId followStack(Capture& capture, ModuleId entering);
    bool enterCall(Capture& capture, PyObject* module, PyObject* original);
    void noteMode(Capture& capture, py::handle module, ModuleId id) const;
    void leaveCall(Capture& capture, bool threw);

    int locks_ = 0; ///< Of all threads.
    bool isReleasing_ = false;
    bool isInStepMethod_ = false;
    bool stepsRunModel_ = false; ///< The last call of the model was inside a `step`, as a trainer's is.
    Callbacks callbacks_;
    py::object unwrap_;
    py::object isInternal_;
    ska::flat_hash_map<const PyCodeObject*, std::unique_ptr<Code>> codes_;
    std::unordered_map<std::thread::id, std::vector<Level>> levels_;
    std::thread::id lastThread_; ///< With its entry, to save looking it up.
    std::vector<Level>* lastLevels_ = nullptr;
    ScriptSites scriptSites_;
    std::optional<SiteId> fixedSite_;
    py::object selfName_ = py::str("self");
    py::object trainingName_ = py::str("training");
};

} // namespace fusescope
