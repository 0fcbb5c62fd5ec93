// The two walks over a whole model that a recording needs. In Python they cost more than a small pass.
#pragma once

#include "recorder/capture/capture.h"

#include <ATen/core/Tensor.h>
#include <c10/util/flat_hash_map.h>
#include <pybind11/pybind11.h>

namespace fusescope {

namespace py = pybind11;

/// The Python classes that the walks tell apart, from `_tree.KINDS`.
struct Kinds {
    explicit Kinds(const py::object& given);

    /// True for plain data, and for a tuple of it.
    [[nodiscard]] bool isPlain(py::handle value) const;
    [[nodiscard]] static bool isA(py::handle value, const py::object& kind);

    py::object module;
    py::object scriptModule;
    py::object moduleAttributes; ///< The names that every module has.
    std::vector<py::object> atoms;
    std::vector<py::object> containers;
    std::vector<py::object> tensors;
};

/// Declares `root` and the modules, parameters and buffers registered under it, in the order of
/// `named_modules()`. Returns the new modules, and (module, value, path, module id) for each other attribute
/// of theirs that may hold a tensor or a module.
py::tuple declareRegistered(Capture& capture, const Kinds& kinds, const py::object& root, std::string path,
                            ModuleId parent);

/// Remembers what dicts, lists, modules and tensors hold, to say later which of them changed.
class Keeper {
public:
    /// `saveOther(value, depth)` is given anything else, and returns the parts of it to keep and their depth.
    Keeper(Kinds kinds, const py::object& roots, const py::object& saveOther);

    /// (container, what it held) for each that differs now.
    [[nodiscard]] py::list changedContainers() const;
    /// The arguments of `_restore_tensor` for each tensor that differs now.
    [[nodiscard]] py::list changedTensors() const;
    /// Undoes `x.data = y`, `requires_grad_` and gradients for sparse, mkldnn and nested tensors.
    void restoreComposites() const;

private:
    struct Container {
        py::object object;
        std::size_t begin; ///< In contents_, where a dict has each key before its value.
        std::size_t end;
    };
    struct TensorState {
        py::object object;
        at::Tensor data;
        at::Tensor gradient;
        bool isLeaf;
        bool requiresGrad;
        std::int64_t version; ///< -1 for an inference tensor.
    };

    void meet(py::handle value, int depth);
    bool save(const py::object& value, int depth);
    void saveContents(const py::object& container, int depth);
    [[nodiscard]] bool hasChanged(const Container& container) const;

    Kinds kinds_;
    std::vector<std::pair<py::object, int>> met_; ///< Held, so that no address is reused.
    ska::flat_hash_set<const PyObject*> visited_;
    std::vector<py::object> empty_;
    std::vector<Container> containers_;
    std::vector<py::object> contents_;
    std::vector<TensorState> tensors_;
    std::vector<TensorState> composites_;
    py::str lazyMark_{"_initialize_hook"};
};

} // namespace fusescope
