// An engine orders and spaces boxes that already have their rows. Everything else is done without it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fusescope {

struct LayeredGraph {
    struct Vertex {
        int width = 0;
        int rank = 0;
    };
    /// Runs from one rank to the next.
    struct Arc {
        std::size_t from = 0;
        std::size_t to = 0;
        int weight = 1; ///< How much it matters that it is vertical.
    };

    std::vector<Vertex> vertices;
    std::vector<Arc> arcs;
};

class Engine {
public:
    Engine() = default;
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    virtual ~Engine() = default;

    /// The x of each vertex's centre, or nothing if the engine failed.
    virtual std::optional<std::vector<double>> place(const LayeredGraph& graph) = 0;
};

/// Sweeps barycentres. It serves scopes that are too large for Graphviz, and any that it fails on.
class PlainEngine : public Engine {
public:
    std::optional<std::vector<double>> place(const LayeredGraph& graph) override;
};

// A layout helper's protocol: it is sent a graph as a line of DOT, and answers with a line that has the x of
// each node as a whole number, which no locale can misread.
std::string encodeGraph(const LayeredGraph& graph);
std::optional<std::vector<double>> decodePlaces(std::string_view line, std::size_t count);

} // namespace fusescope
