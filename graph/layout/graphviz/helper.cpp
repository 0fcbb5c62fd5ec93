// fusescope-layout: answers each line of standard input, a graph in DOT, with the places that dot gives its
// nodes. It is a process of its own because libgvc is not thread-safe, cannot be cancelled, calls exit() on
// attributes that it dislikes, and crashes on some real graphs.
#include "system/linux.h"

#include <graphviz/gvc.h>

#include <cmath>
#include <iostream>
#include <memory>

int main() try {
    fusescope::dieWithParent(); // A layout that hangs would never notice the end of its input.
    const std::unique_ptr<GVC_t, int (*)(GVC_t*)> context(gvContext(), gvFreeContext);
    for (std::string line; std::getline(std::cin, line);) {
        const std::unique_ptr<Agraph_t, int (*)(Agraph_t*)> graph(agmemread(line.c_str()), agclose);
        if (graph && gvLayout(context.get(), graph.get(), "dot") == 0) {
            for (Agnode_t* node = agfstnode(graph.get()); node != nullptr;
                 node = agnxtnode(graph.get(), node)) {
                std::cout << std::lround(ND_coord(node).x) << ' ';
            }
            gvFreeLayout(context.get(), graph.get());
        }
        std::cout << '\n' << std::flush;
    }
    return 0;
} catch (const std::exception& problem) {
    std::cerr << problem.what() << '\n';
    return 1;
}
