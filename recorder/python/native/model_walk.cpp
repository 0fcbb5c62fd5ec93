#include "recorder/python/native/model_walk.h"

#include "recorder/python/native/values.h"

#include "recorder/capture/tensor_facts.h"

#include <pybind11/stl.h>
#include <torch/csrc/autograd/python_variable.h>

#include <algorithm>
#include <span>

namespace fusescope {
namespace {

bool isOneOf(py::handle value, const std::vector<py::object>& kinds) {
    return std::ranges::any_of(kinds,
                               [&](const py::object& kind) { return kind.is(py::type::handle_of(value)); });
}

/// Of a list or a tuple.
std::span<PyObject*> itemsOf(py::handle sequence) {
    return {PySequence_Fast_ITEMS(sequence.ptr()),
            static_cast<std::size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

py::object stolen(PyObject* object) {
    return object != nullptr ? py::reinterpret_steal<py::object>(object) : throw py::error_already_set();
}

py::dict attributesOf(py::handle object) {
    return stolen(PyObject_GenericGetDict(object.ptr(), nullptr));
}

/// A lone surrogate becomes a question mark.
std::string textOf(py::handle text) {
    return stolen(PyUnicode_AsEncodedString(py::str(text).ptr(), "utf-8", "replace")).cast<std::string>();
}

std::string joined(const std::string& path, py::handle key) {
    return path.empty() ? textOf(key) : path + "." + textOf(key);
}

/// A scripted module's tables are wrappers, not dicts.
template <class Visit>
void forEachEntry(const py::object& table, const Visit& visit) {
    for (const auto& [key, value] :
         PyDict_CheckExact(table.ptr()) ? py::dict(table) : py::dict(table.attr("items")())) {
        if (!value.is_none()) {
            visit(key, value);
        }
    }
}

std::int64_t versionOf(const at::Tensor& tensor) {
    return tensor.is_inference() ? -1 : tensor._version();
}

} // namespace

Kinds::Kinds(const py::object& given)
    : module(given.attr("module")), scriptModule(given.attr("script_module")),
      moduleAttributes(given.attr("module_attributes")),
      atoms(given.attr("atoms").cast<std::vector<py::object>>()),
      containers(given.attr("containers").cast<std::vector<py::object>>()),
      tensors(given.attr("tensors").cast<std::vector<py::object>>()) {}

bool Kinds::isPlain(py::handle value) const {
    if (PyTuple_CheckExact(value.ptr())) {
        return std::ranges::all_of(itemsOf(value), [&](py::handle item) { return isOneOf(item, atoms); });
    }
    return isOneOf(value, atoms);
}

bool Kinds::isA(py::handle value, const py::object& kind) {
    return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(kind.ptr())) != 0;
}

py::tuple declareRegistered(Capture& capture, const Kinds& kinds, const py::object& root, std::string path,
                            ModuleId parent) {
    struct Waiting {
        py::object module;
        std::string path;
        ModuleId parent;
    };
    const py::str training("training");
    const py::str className("__name__");
    const py::str children("_modules");
    const std::array tables{std::pair(Origin::Parameter, py::str("_parameters")),
                            std::pair(Origin::Buffer, py::str("_buffers"))};
    py::list modules;
    py::list others;
    for (std::vector<Waiting> waiting{{root, std::move(path), parent}}; !waiting.empty();) {
        const Waiting next = std::move(waiting.back());
        waiting.pop_back();
        const py::object module = referentOf(next.module);
        if (capture.moduleAt(module.ptr())) {
            continue;
        }
        const bool isScripted = Kinds::isA(module, kinds.scriptModule);
        const py::object type = isScripted ? py::object(module.attr("original_name"))
                                           : py::object(py::type::handle_of(module).attr(className));
        const bool isTraining =
            py::bool_(py::getattr(module, training, py::none())); // A frozen one has no mode.
        const ModuleId id = capture.declareModule(
            module.ptr(), {{next.path, textOf(type)}, next.parent, isTraining, isScripted});
        modules.append(module);
        for (const auto& [origin, table] : tables) {
            forEachEntry(module.attr(table), [&](py::handle key, py::handle tensor) {
                if (THPVariable_Check(tensor.ptr())) {
                    capture.declareTensor(tensorOf(tensor), origin, joined(next.path, key), id);
                }
            });
        }
        const auto before = std::ssize(waiting);
        forEachEntry(module.attr(children), [&](py::handle key, py::handle child) {
            waiting.push_back({py::reinterpret_borrow<py::object>(child), joined(next.path, key), id});
        });
        std::reverse(waiting.begin() + before, waiting.end());
        // A scripted module's attributes are the machinery of its wrapper.
        for (const auto& [key, value] : isScripted ? py::dict() : attributesOf(module)) {
            if (PySet_Contains(kinds.moduleAttributes.ptr(), key.ptr()) == 0 && !kinds.isPlain(value)) {
                others.append(py::make_tuple(module, value, joined(next.path, key), id.index()));
            }
        }
    }
    return py::make_tuple(modules, others);
}

Keeper::Keeper(Kinds kinds, const py::object& roots, const py::object& saveOther) : kinds_(std::move(kinds)) {
    for (const py::handle root : roots) {
        meet(root, 0);
    }
    for (std::size_t next = 0; next < met_.size(); ++next) { // NOLINT(modernize-loop-convert): it grows.
        if (const auto [value, depth] = met_[next]; !save(value, depth)) {
            const auto [parts, inner] = saveOther(value, depth).cast<std::pair<py::object, int>>();
            for (const py::handle part : parts) {
                meet(part, inner);
            }
        }
    }
}

/// A module has a dozen containers, nearly all empty.
void Keeper::meet(py::handle value, int depth) {
    if (isOneOf(value, kinds_.containers) && py::len(value) == 0) {
        empty_.push_back(py::reinterpret_borrow<py::object>(value));
    } else if (!kinds_.isPlain(value) && visited_.insert(value.ptr()).second) {
        met_.emplace_back(py::reinterpret_borrow<py::object>(value), depth);
    }
}

bool Keeper::save(const py::object& value, int depth) {
    if (PyDict_CheckExact(value.ptr()) || PyList_CheckExact(value.ptr())) {
        saveContents(value, depth);
    } else if (isOneOf(value, kinds_.tensors)) {
        const at::Tensor& tensor = THPVariable_Unpack(value.ptr());
        (tensor.layout() == c10::kStrided && !tensor.is_nested() ? tensors_ : composites_)
            .push_back({value, tensor.variable_data(), tensor.is_leaf() ? tensor.grad() : at::Tensor(),
                        tensor.is_leaf(), tensor.requires_grad(), versionOf(tensor)});
    } else if (Kinds::isA(value, kinds_.module) && !Kinds::isA(value, kinds_.scriptModule) &&
               !attributesOf(value).contains(lazyMark_)) {
        saveContents(attributesOf(value), 0);
    } else {
        return false;
    }
    return true;
}

void Keeper::saveContents(const py::object& container, int depth) {
    const std::size_t begin = contents_.size();
    if (PyDict_Check(container.ptr())) {
        for (const auto& [key, value] : py::dict(container)) {
            contents_.push_back(py::reinterpret_borrow<py::object>(key));
            meet(contents_.emplace_back(py::reinterpret_borrow<py::object>(value)), depth);
        }
    } else {
        for (const py::handle item : py::list(container)) {
            meet(contents_.emplace_back(py::reinterpret_borrow<py::object>(item)), depth);
        }
    }
    containers_.push_back({container, begin, contents_.size()});
}

bool Keeper::hasChanged(const Container& container) const {
    std::size_t at = container.begin;
    bool same = true;
    const auto compare = [&](py::handle item) {
        same = same && at < container.end && contents_[at].is(item);
        ++at;
    };
    if (PyDict_Check(container.object.ptr())) {
        for (const auto& [key, value] : py::dict(container.object)) {
            compare(key);
            compare(value);
        }
    } else {
        std::ranges::for_each(itemsOf(container.object), compare);
    }
    return !same || at != container.end;
}

py::list Keeper::changedContainers() const {
    py::list changed;
    for (const py::object& container : empty_) {
        if (py::len(container) > 0) {
            changed.append(py::make_tuple(container, PyDict_Check(container.ptr()) ? py::object(py::dict())
                                                                                   : py::list()));
        }
    }
    for (const Container& container : containers_) {
        if (!hasChanged(container)) {
            continue;
        }
        const bool isDict = PyDict_Check(container.object.ptr());
        py::list items;
        for (std::size_t at = container.begin; at < container.end; at += isDict ? 2 : 1) {
            items.append(isDict ? py::object(py::make_tuple(contents_[at], contents_[at + 1]))
                                : contents_[at]);
        }
        changed.append(py::make_tuple(container.object, isDict ? py::object(py::dict(items)) : items));
    }
    return changed;
}

void Keeper::restoreComposites() const {
    for (const TensorState& was : composites_) {
        const at::Tensor& now = THPVariable_Unpack(was.object.ptr());
        if (was.isLeaf && !now.is_leaf() && !now.is_view()) {
            now.detach_();
        }
        lookAs(*now.unsafeGetTensorImpl(), was.data);
        if (now.is_leaf() && now.requires_grad() != was.requiresGrad) {
            now.set_requires_grad(was.requiresGrad);
        }
        if (now.is_leaf() && !now.grad().is_same(was.gradient)) {
            now.mutable_grad() = was.gradient;
        }
    }
}

py::list Keeper::changedTensors() const {
    py::list changed;
    for (const TensorState& was : tensors_) {
        const at::Tensor& now = THPVariable_Unpack(was.object.ptr());
        const bool isInPlace = now.sizes() == was.data.sizes() && now.strides() == was.data.strides() &&
                               now.dtype() == was.data.dtype() &&
                               now.storage_offset() == was.data.storage_offset() && now.is_alias_of(was.data);
        if (!isInPlace || now.is_leaf() != was.isLeaf || now.requires_grad() != was.requiresGrad ||
            versionOf(now) != was.version || (was.isLeaf && !now.grad().is_same(was.gradient))) {
            changed.append(py::make_tuple(was.object, stolen(THPVariable_Wrap(was.data)), was.isLeaf,
                                          was.requiresGrad, stolen(THPVariable_Wrap(was.gradient)),
                                          was.version < 0 ? py::none() : py::cast(was.version)));
        }
    }
    return changed;
}

} // namespace fusescope
