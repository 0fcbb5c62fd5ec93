#include "graph/layout/wiring.h"

#include "graph/core/buckets.h"

#include <utility>

namespace fusescope {

using End = ScopeProblem::End;

Wiring::Wiring(Scene& scene)
    : scene_(scene), view_(scene.view), depth_(view_.boxes.size()), place_(view_.boxes.size()) {
    for (const BoxId id : view_.ids()) {
        int place = 0;
        for (const BoxId child : view_[id].children) {
            depth_[child.index()] = depth_[id.index()] + 1;
            place_[child.index()] = place++;
        }
    }
    for (std::size_t link = 0; link < view_.links.size(); ++link) {
        for (const BoxId target : view_.links[link].to) {
            connect(link, view_.links[link].from, target);
        }
    }
}

ScopeProblem Wiring::take(BoxId frame) {
    ScopeProblem problem = std::move(problems_[frame]);
    std::vector<std::size_t>& links = scene_.frames[frame].links;
    Ports& ports = ports_[frame] = {std::vector<int>(static_cast<std::size_t>(problem.inPorts)),
                                    std::vector<int>(static_cast<std::size_t>(problem.outPorts))};
    // A wire enters the frame or leaves it, never both.
    std::vector<int> ownPorts(links.size(), ScopeProblem::noPort);
    for (std::size_t i = 0; i < links.size(); ++i) {
        ScopeProblem::Wire& wire = problem.wires[i];
        const auto renumber = [&](End& end, std::vector<int> Ports::* side) {
            if (end.child == ScopeProblem::boundary) {
                ownPorts[i] = std::exchange(end.port, 0);
            } else if (end.port != ScopeProblem::noPort) {
                const BoxId child = view_[frame].children[static_cast<std::size_t>(end.child)];
                end.port = (ports_.at(child).*side)[static_cast<std::size_t>(end.port)];
            }
        };
        renumber(wire.from, &Ports::out);
        for (End& end : wire.to) {
            renumber(end, &Ports::in);
        }
        std::ranges::sort(wire.to);
    }
    std::vector<ScopeProblem::Wire> wires = std::exchange(problem.wires, {});
    const std::vector<std::size_t> unsorted = std::exchange(links, {});
    problem.wires.reserve(wires.size());
    links.reserve(wires.size());
    Buckets<std::size_t> bySource(view_[frame].children.size() + 1, [&](const auto& put) {
        for (std::size_t i = 0; i < wires.size(); ++i) {
            put(static_cast<std::size_t>(wires[i].from.child - ScopeProblem::boundary), i);
        }
    });
    for (const std::span<std::size_t> own : bySource.each()) {
        std::ranges::sort(own, std::less(),
                          [&](const std::size_t& i) { return std::tie(wires[i].from, wires[i].to, i); });
    }
    int nextIn = 0;
    int nextOut = 0;
    for (const std::size_t i : bySource.all()) {
        ScopeProblem::Wire& wire = problem.wires.emplace_back(std::move(wires[i]));
        const int ownPort = ownPorts[i];
        links.push_back(unsorted[i]);
        if (wire.from.child == ScopeProblem::boundary) {
            wire.from.port = ports.in[static_cast<std::size_t>(ownPort)] = nextIn++;
        } else if (ownPort != ScopeProblem::noPort) {
            wire.to.front().port = ports.out[static_cast<std::size_t>(ownPort)] = nextOut++;
        }
    }
    return problem;
}

/// The link's wire in `frame`, and whether that is new. Links are added one after another.
std::pair<ScopeProblem::Wire*, bool> Wiring::wireIn(BoxId frame, std::size_t link) {
    std::vector<std::size_t>& links = scene_.frames[frame].links;
    const bool isNew = links.empty() || links.back() != link;
    if (isNew) {
        links.push_back(link);
        problems_[frame].wires.emplace_back();
    }
    return {&problems_[frame].wires.back(), isNew};
}

void Wiring::connect(std::size_t link, BoxId source, BoxId target) {
    End from{place_[source.index()]};
    End to{place_[target.index()]};
    while (view_[source].parent != view_[target].parent) {
        if (depth_[source.index()] >= depth_[target.index()]) {
            source = view_[source].parent;
            ScopeProblem::Wire& wire = *wireIn(source, link).first;
            wire.from = from;
            if (wire.to.empty() || wire.to.front().child != ScopeProblem::boundary) {
                wire.to.insert(wire.to.begin(), {ScopeProblem::boundary, problems_[source].outPorts++});
            }
            from = {place_[source.index()], wire.to.front().port};
        } else {
            target = view_[target].parent;
            const auto [wire, isNew] = wireIn(target, link);
            wire->to.push_back(to);
            if (!isNew) {
                return; // The way into this frame is there already.
            }
            wire->from = {ScopeProblem::boundary, problems_[target].inPorts++};
            to = {place_[target.index()], wire->from.port};
        }
    }
    ScopeProblem::Wire& wire = *wireIn(view_[source].parent, link).first;
    wire.from = from;
    wire.to.push_back(to);
}

} // namespace fusescope
