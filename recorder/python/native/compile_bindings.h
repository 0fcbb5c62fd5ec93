// What `fusescope._compiler` needs: the parts of a Compilation, and three things that Python cannot do.
#pragma once

#include <pybind11/pybind11.h>

namespace fusescope {

void defineCompilation(pybind11::module_& module);

} // namespace fusescope
