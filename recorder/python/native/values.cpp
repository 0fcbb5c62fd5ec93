#include "recorder/python/native/values.h"

#include "graph/core/error.h"

#include <torch/csrc/autograd/python_cpp_function.h>
#include <torch/csrc/autograd/python_function.h>
#include <torch/csrc/autograd/python_variable.h>

namespace fusescope {

namespace py = pybind11;

py::object referentOf(const py::handle& object) {
    // A proxy's methods are bound to the object itself.
    return PyWeakref_CheckProxy(object.ptr()) ? py::object(object.attr("__reduce_ex__").attr("__self__"))
                                              : py::reinterpret_borrow<py::object>(object);
}

const at::Tensor& tensorOf(const py::handle& object) {
    if (!THPVariable_Check(object.ptr())) {
        throw py::type_error("expected a tensor");
    }
    return THPVariable_Unpack(referentOf(object).ptr());
}

std::uint64_t threadOfNode(const py::handle& node) {
    const auto threadOf = [](const auto& held) {
        if constexpr (requires { held.lock(); }) { // Torch 2.8 holds a custom Function's node weakly.
            return held.lock()->thread_id();
        } else {
            return held->thread_id();
        }
    };
    if (THPFunction_Check(node.ptr())) {
        return threadOf(reinterpret_cast<THPFunction*>(node.ptr())->cdata);
    }
    if (!torch::autograd::THPCppFunction_Check(node.ptr())) {
        throw py::type_error("expected a node of autograd");
    }
    return threadOf(reinterpret_cast<torch::autograd::THPCppFunction*>(node.ptr())->cdata);
}

std::vector<at::Tensor> tensorsOf(const py::handle& items) {
    std::vector<at::Tensor> tensors;
    for (const py::handle item : items) {
        tensors.push_back(tensorOf(item));
    }
    return tensors;
}

py::list listOf(const std::vector<at::Tensor>& tensors) {
    py::list items;
    for (const at::Tensor& tensor : tensors) {
        items.append(tensor.defined() ? toPython(tensor) : py::none());
    }
    return items;
}

py::object toPython(const c10::IValue& value) {
    if (value.isTuple() || value.isList()) {
        py::list items;
        for (const c10::IValue& item :
             value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef()) {
            items.append(toPython(item));
        }
        return value.isList() ? py::object(items) : py::tuple(items);
    }
    if (value.isGenericDict()) {
        py::dict items;
        for (const auto& item : value.toGenericDict()) {
            items[toPython(item.key())] = toPython(item.value());
        }
        return items;
    }
    if (value.isTensor()) {
        return py::reinterpret_steal<py::object>(THPVariable_Wrap(value.toTensor()));
    }
    if (value.isString()) {
        return py::str(value.toStringRef());
    }
    if (value.isScalar() && !value.isComplexDouble()) {
        return value.isBool()  ? py::cast(value.toBool())
               : value.isInt() ? py::cast(value.toInt())
                               : py::cast(value.toDouble());
    }
    if (!value.isNone()) {
        throw Error("The model takes or returns a value of the kind " + value.tagKind() +
                        ", which a fused model cannot.",
                    "Use tensors and numbers, in tuples, lists or dicts.");
    }
    return py::none();
}

} // namespace fusescope
