// The reports and pictures of graph/api, for `Recording`.
#pragma once

#include <pybind11/pybind11.h>

namespace fusescope {

void defineReports(pybind11::module_& module);

} // namespace fusescope
