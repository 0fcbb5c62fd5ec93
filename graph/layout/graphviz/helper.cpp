// fusescope-layout: answers each line of standard input, a LayeredGraph, with the places that dot
// gives it. It is a process of its own because libgvc is not thread-safe, cannot be cancelled, calls
// exit() on attributes that it dislikes, and crashes on some real graphs.
#include "graph/layout/engine.h"

#include <graphviz/gvc.h>
#include <sys/prctl.h>

#include <csignal>
#include <fmt/format.h>
#include <iostream>
#include <memory>

namespace fusescope {
namespace {

constexpr double pointsPerInch = 72;

/// dot gets bare boxes of one height: labels, clusters and ports make it slow and its pictures wide.
std::vector<double> place(GVC_t* context, const LayeredGraph& layered) {
    std::string name = "scope";
    const std::unique_ptr<Agraph_t, int (*)(Agraph_t*)> graph(agopen(name.data(), Agdirected, nullptr),
                                                              agclose);
    const auto declare = [&](int kind, std::string attribute, const char* value) {
        return agattr_text(graph.get(), kind, attribute.data(), value);
    };
    declare(AGRAPH, "nodesep", "0.02");
    declare(AGRAPH, "splines", "none");
    declare(AGNODE, "shape", "box");
    declare(AGNODE, "label", "");
    declare(AGNODE, "fixedsize", "true");
    declare(AGNODE, "height", "0.3");
    Agsym_t* width = declare(AGNODE, "width", "1");
    Agsym_t* weight = declare(AGEDGE, "weight", "1");

    std::vector<Agnode_t*> nodes;
    for (const LayeredGraph::Vertex& vertex : layered.vertices) {
        nodes.push_back(agnode(graph.get(), std::to_string(nodes.size()).data(), 1));
        agxset(nodes.back(), width, fmt::format("{:.3f}", vertex.width / pointsPerInch).c_str());
    }
    for (const LayeredGraph::Arc& arc : layered.arcs) {
        agxset(agedge(graph.get(), nodes[arc.from], nodes[arc.to], nullptr, 1), weight,
               std::to_string(arc.weight).c_str());
    }
    std::vector<double> places;
    if (gvLayout(context, graph.get(), "dot") == 0) {
        for (Agnode_t* node : nodes) {
            places.push_back(ND_coord(node).x);
        }
        gvFreeLayout(context, graph.get());
    }
    return places;
}

} // namespace
} // namespace fusescope

int main() try {
    prctl(PR_SET_PDEATHSIG, SIGKILL); // A layout that hangs would never notice the end of its input.
    const std::unique_ptr<GVC_t, int (*)(GVC_t*)> context(gvContext(), gvFreeContext);
    for (std::string line; std::getline(std::cin, line);) {
        const auto graph = fusescope::decodeGraph(line);
        std::cout << fusescope::encodePlaces(graph ? fusescope::place(context.get(), *graph)
                                                   : std::vector<double>())
                  << std::flush;
    }
    return 0;
} catch (const std::exception& problem) {
    std::cerr << problem.what() << '\n';
    return 1;
}
