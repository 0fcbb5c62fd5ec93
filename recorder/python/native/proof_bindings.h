// Verifying the fusions of a kept pass, and the program that comes of it.
#pragma once

#include <pybind11/pybind11.h>

namespace fusescope {

void defineProofs(pybind11::module_& module);

} // namespace fusescope
