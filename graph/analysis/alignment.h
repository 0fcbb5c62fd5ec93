// Lines up two sequences.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace fusescope {

/// How well an item of the first sequence fits one of the second: 0 if they must not be paired.
using Fit = std::function<int(std::size_t, std::size_t)>;

/// The pairs, in order, with the best total fit. Pairs at either end that reach `perfect` are taken as they
/// are. What lies between is solved exactly if it is small, and otherwise a window at a time, so the time
/// is near linear.
std::vector<std::pair<std::size_t, std::size_t>> align(std::size_t firstCount, std::size_t secondCount,
                                                       const Fit& fit, int perfect);

} // namespace fusescope
