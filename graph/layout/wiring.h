// Splits a view's links into a wire for each frame that they run in.
#pragma once

#include "graph/layout/scene.h"

namespace fusescope {

class Wiring {
public:
    /// Fills in the links of the scene's frames.
    explicit Wiring(Scene& scene);

    /// Call it for inner frames first. Wires and ports come in an order that follows from the frame's
    /// own structure, so that identical blocks pose equal problems wherever their tensors come from.
    ScopeProblem take(BoxId frame);

private:
    /// By a port's number as it was made, its final one.
    struct Ports {
        std::vector<int> in;
        std::vector<int> out;
    };

    std::pair<ScopeProblem::Wire*, bool> wireIn(BoxId frame, std::size_t link);
    void connect(std::size_t link, BoxId source, BoxId target);

    Scene& scene_;
    const View& view_;
    std::vector<std::uint32_t> depth_;
    std::vector<int> place_;
    std::unordered_map<BoxId, ScopeProblem> problems_;
    std::unordered_map<BoxId, Ports> ports_;
};

} // namespace fusescope
