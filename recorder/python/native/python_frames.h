// What is read from the frames of Python's stack, without changing them.
#pragma once

#include <pybind11/pybind11.h>

namespace fusescope {

namespace py = pybind11;

PyFrameObject* asFrame(const py::object& frame);
/// Null for the outermost.
py::object callerOf(const py::object& frame);

/// The method's first argument, whose name is given, or null.
py::object selfOf(PyFrameObject* frame, const py::object& name);
/// For a method whose argument after `self` is called `closure`.
bool isGivenClosure(PyFrameObject* frame);

/// A wrapper, such as Opacus's, need not be an Optimizer, and runs none of torch's hooks. This runs no
/// property and no `__getattr__`.
bool isOptimizer(const py::object& object);
/// Whether it is a closure, as a decorator's `wrapper` is, or torch's own way into `forward`.
bool isWrapper(const PyCodeObject* code);
/// Whether a method of this name converts, saves or loads a module, and does not run it.
bool managesModule(const py::str& method);

} // namespace fusescope
