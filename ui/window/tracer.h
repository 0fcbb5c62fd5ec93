// Fades all of a canvas but what its selection depends on, or what depends on it.
#pragma once

#include "ui/document/job.h"

#include <optional>

namespace fusescope {

class Canvas;

class Tracer {
public:
    explicit Tracer(Canvas& canvas) : canvas_(canvas) {}

    /// Nothing ends the tracing.
    void setDirection(std::optional<bool> upstream);
    /// Call it when the picture has changed.
    void update();

private:
    Canvas& canvas_;
    std::optional<bool> upstream_;
    Job job_;
};

} // namespace fusescope
