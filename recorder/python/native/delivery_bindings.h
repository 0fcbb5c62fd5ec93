// A delivered program as Python classes.
#pragma once

#include <pybind11/pybind11.h>

namespace fusescope {

void defineDelivery(pybind11::module_& module);

} // namespace fusescope
