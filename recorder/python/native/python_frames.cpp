#include "recorder/python/native/python_frames.h"

#if PY_VERSION_HEX < 0x030C0000
#include <internal/pycore_frame.h>
#endif

#include <algorithm>
#include <array>

namespace fusescope {
namespace {

constexpr std::array managingMethods{"_apply",
                                     "to",
                                     "to_empty",
                                     "cpu",
                                     "cuda",
                                     "xpu",
                                     "type",
                                     "float",
                                     "double",
                                     "half",
                                     "bfloat16",
                                     "zero_grad",
                                     "state_dict",
                                     "_save_to_state_dict",
                                     "load_state_dict",
                                     "_load_from_state_dict"};

/// Null if it has been deleted.
py::object argumentOf(PyFrameObject* frame, [[maybe_unused]] int position,
                      [[maybe_unused]] const py::object& name) {
#if PY_VERSION_HEX < 0x030C0000 // Python 3.11 has no PyFrame_GetVar.
    PyObject* value = frame->f_frame->localsplus[position];
    return py::reinterpret_borrow<py::object>(value != nullptr && PyCell_Check(value) ? PyCell_GET(value)
                                                                                      : value);
#else
    PyObject* value = PyFrame_GetVar(frame, name.ptr());
    if (value == nullptr) {
        PyErr_Clear();
    }
    return py::reinterpret_steal<py::object>(value);
#endif
}

} // namespace

py::object selfOf(PyFrameObject* frame, const py::object& name) {
    return argumentOf(frame, 0, name);
}

bool isOptimizer(const py::object& object) {
    const py::str name("param_groups");
    if (!object || py::hasattr(py::type::handle_of(object), name)) {
        return static_cast<bool>(object);
    }
    const auto groups = py::reinterpret_steal<py::object>(PyObject_GenericGetAttr(object.ptr(), name.ptr()));
    if (!groups) {
        PyErr_Clear();
    }
    return static_cast<bool>(groups);
}

bool isGivenClosure(PyFrameObject* frame) {
    const py::object closure = argumentOf(frame, 1, py::str("closure"));
    return closure && !closure.is_none();
}

PyFrameObject* asFrame(const py::object& frame) {
    return reinterpret_cast<PyFrameObject*>(frame.ptr());
}

py::object callerOf(const py::object& frame) {
    return py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(asFrame(frame))));
}

bool isWrapper(const PyCodeObject* code) {
    const py::tuple parts = py::handle(code->co_qualname).attr("rpartition")(".");
    return (code->co_nfreevars > 0 && parts[0].attr("endswith")("<locals>").cast<bool>()) ||
           parts[2].attr("endswith")("_call_impl").cast<bool>();
}

bool managesModule(const py::str& method) {
    return std::ranges::any_of(managingMethods,
                               [&](const char* each) { return method.equal(py::str(each)); });
}

} // namespace fusescope
