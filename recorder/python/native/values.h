// Carries libtorch's values between C++ and Python.
#pragma once

#include <ATen/core/ivalue.h>
#include <pybind11/pybind11.h>

namespace fusescope {

/// The object itself, or the one behind a weak proxy, which passes for it in `isinstance` but has none of its
/// fields.
pybind11::object referentOf(const pybind11::handle& object);

const at::Tensor& tensorOf(const pybind11::handle& object);

/// The thread that made a `grad_fn`, by RecordFunction's count.
std::uint64_t threadOfNode(const pybind11::handle& node);

std::vector<at::Tensor> tensorsOf(const pybind11::handle& items);
/// With None for one that is undefined.
pybind11::list listOf(const std::vector<at::Tensor>& tensors);

/// Tensors, numbers and text, in tuples, lists and dicts. Throws Error for anything else.
pybind11::object toPython(const c10::IValue& value);

} // namespace fusescope
