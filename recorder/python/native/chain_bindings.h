// Lets Python build a Chain from plain data, which a pickle can hold, and run it.
#pragma once

#include <pybind11/pybind11.h>

namespace fusescope {

void defineChain(pybind11::module_& module);

} // namespace fusescope
