#include "recorder/python/native/python_host.h"

#include "recorder/capture/wrappers.h"
#include "recorder/python/native/python_frames.h"

#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include <algorithm>

namespace fusescope {
namespace {

/// A file name may hold bytes that are not UTF-8.
std::string utf8Of(const py::object& name) {
    return name.attr("encode")("utf-8", "surrogateescape").cast<std::string>();
}

} // namespace

int PythonHost::lock() {
    const PyGILState_STATE ticket = PyGILState_Ensure();
    ++locks_;
    return ticket;
}

void PythonHost::unlock(int ticket) {
    if (--locks_ == 0 && std::exchange(isReleasing_, false)) {
        dropObjects();
    }
    PyGILState_Release(static_cast<PyGILState_STATE>(ticket));
}

/// Leaves out the threads that torch and gloo start for their own work, unless TorchScript runs there.
bool PythonHost::runsOnThisThread() {
    return onlyThread ? *onlyThread == std::this_thread::get_id()
                      : PyGILState_GetThisThreadState() != nullptr || isInScript();
}

bool PythonHost::runsForkedWork() {
    return PyEval_GetFrame() == nullptr && isInScript();
}

bool PythonHost::isInScript() const {
    return readsScriptStacks && !torch::jit::currentCallstack().empty();
}

SiteId PythonHost::locate(Capture& capture) {
    if (fixedSite_) {
        isInStepMethod_ = false;
        return *fixedSite_;
    }
    const SiteId inPython = followStack(capture, {});
    const SiteId inScript = readsScriptStacks ? scriptSites_.current(capture) : SiteId();
    return inScript ? inScript : inPython;
}

void PythonHost::meet(const at::Tensor& tensor) {
    const auto object = py::reinterpret_steal<py::object>(THPVariable_Wrap(tensor));
    if (callbacks_.meet && py::isinstance(object, ParameterClass)) {
        callbacks_.meet(object);
    }
}

void PythonHost::unwrap(Unwrapped& contents) {
    if (!unwrap_) {
        return;
    }
    const py::tuple found = unwrap_(py::reinterpret_steal<py::object>(THPVariable_Wrap(contents.shaped)));
    const at::Tensor& shaped = THPVariable_Unpack(found[0].ptr());
    contents = {shaped, {}, !shaped.is_same(contents.shaped)};
    for (const py::handle part : found[1]) {
        contents.parts.push_back(THPVariable_Unpack(part.ptr()));
    }
}

PyObject* PythonHost::callModule(Capture& capture, PyObject* original, PyObject* const* arguments,
                                 Py_ssize_t count, PyObject* keywords) {
    const Lock lock(*this);
    if (capture.inBackward()) {
        const Capture::Recomputing recomputing;
        return PyObject_Vectorcall(original, arguments, static_cast<std::size_t>(count), keywords);
    }
    const bool outermost = onlyWatches() && !capture.insideCall();
    if (count == 0 || !callbacks_.adopt || !enterCall(capture, arguments[0], original)) {
        return PyObject_Vectorcall(original, arguments, static_cast<std::size_t>(count), keywords);
    }
    py::object result;
    try {
        if (outermost) {
            py::list positional;
            py::dict named;
            for (Py_ssize_t i = 1; i < count; ++i) {
                positional.append(arguments[i]);
            }
            for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
                named[PyTuple_GET_ITEM(keywords, i)] = py::handle(arguments[count + i]);
            }
            callbacks_.beforeModel(py::handle(arguments[0]), positional, named);
        }
        result = py::reinterpret_steal<py::object>(
            PyObject_Vectorcall(original, arguments, static_cast<std::size_t>(count), keywords));
        if (outermost && result && callbacks_.afterModel) {
            callbacks_.afterModel(result);
        }
    } catch (py::error_already_set& error) {
        result = {};
        error.restore();
    }
    const py::error_scope pendingException;
    leaveCall(capture, !result);
    return result.release().ptr();
}

bool PythonHost::enterCall(Capture& capture, PyObject* module, PyObject* original) {
    ModuleId id = capture.moduleAt(module);
    if (!id && capture.threadTakesPart()) {
        followStack(capture, {});
        const ModuleId parent = capture.enteredModule();
        callbacks_.adopt(py::handle(module), parent ? py::cast(parent.index()) : py::none());
        id = capture.moduleAt(module);
    }
    if (!id || Capture::Pause::inEffect()) {
        return false;
    }
    const SiteId site = followStack(capture, id);
    noteMode(capture, module, id);
    if (!capture.enterLayer(id, Via::Call)) {
        return false;
    }
    levels().push_back({PyEval_GetFrame(),
                        module,
                        id,
                        site,
                        {},
                        PyFunction_Check(original) ? PyFunction_GET_CODE(original) : nullptr});
    return true;
}

void PythonHost::noteMode(Capture& capture, py::handle module, ModuleId id) const {
    capture.setTraining(id, py::getattr(module, trainingName_, py::none()).is(py::handle(Py_True)));
}

void PythonHost::leaveCall(Capture& capture, bool threw) {
    if (levels().size() > 1) { // Not so if the recording ended meanwhile.
        const Level left = std::move(levels().back());
        levels().pop_back();
        for (std::size_t i = 0; i <= left.methods.size(); ++i) {
            capture.leaveLayer(threw);
        }
    }
}

void PythonHost::release() {
    const Lock lock(*this);
    isReleasing_ = true;
}

/// Freeing one may run Python and let another thread in, so all are taken out first.
void PythonHost::dropObjects() {
    lastThread_ = {};
    const std::tuple dropped{std::exchange(callbacks_, {}), std::exchange(codes_, {}),
                             std::exchange(levels_, {}),    std::move(unwrap_),
                             std::move(isInternal_),        std::move(selfName_),
                             std::move(trainingName_)};
}

std::vector<PythonHost::Level>& PythonHost::levels() {
    if (const std::thread::id thread = std::this_thread::get_id(); thread != lastThread_) {
        lastLevels_ = &levels_.try_emplace(thread, 1).first->second;
        lastThread_ = thread;
    }
    return *lastLevels_;
}

PythonHost::Code& PythonHost::codeOf(PyFrameObject* frame) {
    PyCodeObject* raw = PyFrame_GetCode(frame);
    const auto object = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(raw));
    if (const auto known = codes_.find(raw); known != codes_.end()) {
        return *known->second;
    }
    const py::object file = object.attr("co_filename");
    Code code{object, utf8Of(file), isInternal_(file).cast<bool>()};
    const py::tuple variables = object.attr("co_varnames");
    code.isMethod = raw->co_argcount > 0 && selfName_.equal(variables[0]);
    const py::str name = object.attr("co_name");
    if (code.isMethod && !isWrapper(raw)) {
        code.method = utf8Of(name);
    }
    if (code.isMethod && onlyWatches()) {
        code.isStep = name.equal(py::str("step"));
        code.takesClosure = raw->co_argcount > 1 && py::str("closure").equal(variables[1]);
        code.manages = managesModule(name);
    }
    return *codes_.emplace(raw, std::make_unique<Code>(std::move(code))).first->second;
}

PythonHost::Frames PythonHost::readFrames(Capture& capture, bool isEntering) {
    const std::vector<Level>& open = levels();
    const bool isOutsideCalls = open.size() == 1;
    const PyFrameObject* boundary = open.back().boundary;
    const PyFrameObject* wrapper = open.back().wrapper;
    const PyObject* wrapped = open.back().wrapped;
    const PyObject* called = open.back().self;
    const ModuleId calledId = open.back().module;
    SiteId site;
    bool isInStep = false;
    bool hasClosure = false;
    const PyFrameObject* outermost = nullptr;
    c10::SmallVector<Method, 4> found;
    for (auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
         frame && asFrame(frame) != boundary; frame = callerOf(frame)) {
        Code& code = codeOf(asFrame(frame));
        outermost = code.internal && code.object.ptr() == wrapped ? asFrame(frame) : nullptr;
        if (outermost != nullptr && outermost == wrapper) {
            break;
        }
        if (!site && !code.internal) {
            SiteId& known = code.sites[PyFrame_GetLasti(asFrame(frame))];
            if (!known) {
                known = capture.site(
                    {code.file, static_cast<std::uint32_t>(PyFrame_GetLineNumber(asFrame(frame)))});
            }
            site = known;
        }
        if (!code.isMethod || outermost != nullptr) { // The second is `_call_impl` itself.
            continue;
        }
        const py::object self = selfOf(asFrame(frame), selfName_);
        if (code.isStep && isOptimizer(self)) {
            hasClosure = hasClosure || (code.takesClosure && isGivenClosure(asFrame(frame)));
            isInStep = true;
        }
        if (code.manages && isOutsideCalls) { // A trainer's `model.to(device)`.
            continue;
        }
        if (const ModuleId module = self.ptr() == called ? calledId : capture.moduleAt(self.ptr())) {
            if (found.empty() || found.back().module != module) {
                found.emplace_back();
            }
            found.back() = {frame, module, code.method.empty() ? found.back().name : code.method};
        }
    }
    if (isOutsideCalls && (isEntering || !found.empty())) {
        stepsRunModel_ = isInStep;
    }
    isInStepMethod_ = isInStep && !hasClosure && !stepsRunModel_;
    return {site, outermost, std::move(found)};
}

/// Opens a layer for each method since the last module call whose `self` is another of the model's modules,
/// and returns the innermost line of the user's.
SiteId PythonHost::followStack(Capture& capture, ModuleId entering) {
    auto [site, outermost, found] = readFrames(capture, static_cast<bool>(entering));
    std::vector<Level>& open = levels();
    Level& level = open.back();
    level.wrapper = level.wrapper != nullptr ? level.wrapper : outermost;
    if (capture.inBackward()) { // No layer is entered there, so this has met no call that stands for the
                                // frames outside.
        return site;
    }
    // A hook may be a method of a module further out, which is no new call of that one.
    if (!found.empty() && (found.back().module == level.module ||
                           (found.back().module != entering &&
                            std::ranges::find(open, found.back().module, &Level::module) != open.end()))) {
        found.pop_back();
    }
    std::ranges::reverse(found);
    std::size_t kept = 0;
    while (kept < std::min(found.size(), level.methods.size()) &&
           found[kept].frame.is(level.methods[kept].frame)) {
        ++kept;
    }
    if (found.size() > kept && found.back().module == entering) {
        found.pop_back(); // These frames are the way into the call, `__call__` among them.
    }
    for (; level.methods.size() > kept; level.methods.pop_back()) {
        capture.leaveLayer();
    }
    for (; kept < found.size(); ++kept) {
        noteMode(capture, selfOf(asFrame(found[kept].frame), selfName_), found[kept].module);
        if (!capture.enterLayer(found[kept].module, Via::Method, found[kept].name)) {
            break;
        }
        level.methods.push_back(found[kept]);
    }
    return site ? site : level.site;
}

} // namespace fusescope
