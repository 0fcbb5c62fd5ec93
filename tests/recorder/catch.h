// Catch2, with its CHECK in the place of libtorch's.
#pragma once

#include <c10/util/Logging.h>

#undef CHECK
#include <catch2/catch_test_macros.hpp>
