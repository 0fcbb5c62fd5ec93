#include "graph/layout/scene.h"

#include "graph/core/error.h"
#include "graph/core/text.h"
#include "graph/layout/text_layout.h"

#include <array>
#include <bit>

namespace fusescope {
namespace {

using End = ScopeProblem::End;

/// Splits the view's links into a wire for each frame that they run in.
class Wiring {
public:
    explicit Wiring(Scene& scene)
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

    ScopeProblem take(BoxId frame) { return std::move(problems_[frame]); }

private:
    /// The link's wire in `frame`, and whether that is new. Links are added one after another.
    std::pair<ScopeProblem::Wire*, bool> wireIn(BoxId frame, std::size_t link) {
        std::vector<std::size_t>& links = scene_.frames[frame].links;
        const bool isNew = links.empty() || links.back() != link;
        if (isNew) {
            links.push_back(link);
            problems_[frame].wires.emplace_back();
        }
        return {&problems_[frame].wires.back(), isNew};
    }

    void connect(std::size_t link, BoxId source, BoxId target) {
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

    Scene& scene_;
    const View& view_;
    std::vector<std::uint32_t> depth_;
    std::vector<int> place_;
    std::unordered_map<BoxId, ScopeProblem> problems_;
};

/// The cache owns every inner layout, so its address stands for it.
std::string keyOf(const ScopeProblem& problem) {
    std::string key;
    const auto add = [&](auto... values) {
        (key.append(std::bit_cast<std::array<char, sizeof(values)>>(values).data(), sizeof(values)), ...);
    };
    add(problem.title, problem.stackedTitle, problem.sideways, problem.roomy, problem.children.size());
    for (const ScopeProblem::Child& child : problem.children) {
        add(child.size, reinterpret_cast<std::uintptr_t>(child.inner.get()));
    }
    for (const ScopeProblem::Wire& wire : problem.wires) {
        add(wire.from, wire.to.size());
        std::ranges::for_each(wire.to, add);
    }
    return key;
}

bool coversOtherBox(const Scene& scene, BoxId frame, const Rect& area, const std::vector<BoxId>& own) {
    return std::ranges::any_of(scene.view[frame].children, [&](BoxId child) {
        return scene.rect(child).intersects(area) &&
               (scene.view[child].isFrame() || !std::ranges::binary_search(own, child));
    });
}

std::vector<Rect> outlineOf(const Scene& scene, const Mark& mark) {
    constexpr std::size_t mostSiblingsToCheck = 2000;
    const double margin = 4 + (4 * std::min(mark.level, 2));
    const BoxId frame = scene.view[mark.boxes.front()].parent;
    std::vector<Rect> each;
    Rect all = scene.rect(mark.boxes.front()).grown(margin);
    bool together = scene.view[frame].children.size() <= mostSiblingsToCheck;
    for (const BoxId box : mark.boxes) {
        all = all.united(each.emplace_back(scene.rect(box).grown(margin)));
        together = together && scene.view[box].parent == frame;
    }
    return together && !coversOtherBox(scene, frame, all, mark.boxes) ? std::vector{all} : each;
}

std::vector<Category> categoriesIn(const View& view) {
    std::set<Category> seen;
    for (const Box& box : view.boxes) {
        if (box.kind == BoxKind::Op) {
            seen.insert(isView(*view.graph, box.node) ? Category::Reshaping
                                                      : view.graph->meaning(box.node).category);
        }
        for (std::size_t i = 0; box.contents && i < categoryCount; ++i) {
            if (box.contents->opsByCategory[i] > 0) {
                seen.insert(static_cast<Category>(i));
            }
        }
    }
    return {seen.begin(), seen.end()};
}

} // namespace

BoxId Scene::boxAt(Point point) const {
    BoxId found;
    for (const std::vector<BoxId>* among = &view.boxes.front().children;;) {
        const auto hit =
            std::ranges::find_if(*among, [&](BoxId child) { return rect(child).contains(point); });
        if (hit == among->end()) {
            return found;
        }
        found = *hit;
        among = &view[found].children;
    }
}

std::string Scene::noteOn(BoxId box) const {
    const auto count = marks.counts.find(box);
    return count == marks.counts.end() ? std::string() : plural(count->second, "fusion candidate");
}

Scene layOut(View view, Marks marks, Engine& engine, LayoutCache& cache, const std::stop_token& stop) {
    Scene scene{std::move(view), std::move(marks)};
    const View& shown = scene.view;
    Wiring wiring(scene);
    for (const BoxId id : shown.ids() | std::views::reverse) {
        if (!shown[id].isFrame()) {
            continue;
        }
        if (stop.stop_requested()) {
            throw Stopped();
        }
        ScopeProblem problem = wiring.take(id);
        problem.sideways = shown.options.sideways;
        problem.roomy = !scene.marks.outlines.empty();
        if (shown[id].kind != BoxKind::Canvas) {
            const Label label = labelOf(shown, id);
            problem.title = layOutTitle(label, false).size;
            problem.stackedTitle = layOutTitle(label, true).size;
        }
        for (const BoxId child : shown[id].children) {
            const auto inner = shown[child].isFrame() ? scene.frames.at(child).layout : nullptr;
            problem.children.push_back(
                {inner ? inner->size : layOutLabel(labelOf(shown, child), scene.noteOn(child)).size, inner});
        }
        std::shared_ptr<const ScopeLayout>& solution = cache[keyOf(problem)];
        if (!solution) {
            solution = std::make_shared<const ScopeLayout>(layOutScope(problem, engine));
            scene.fallbacks += solution->usedFallback ? 1U : 0U;
        }
        scene.frames[id].layout = solution;
    }

    scene.rects.resize(shown.boxes.size());
    const Size whole = scene.frames.at(BoxId(0)).layout->size;
    scene.rects.front() = {0, 0, whole.width, whole.height};
    for (const BoxId id : shown.ids()) {
        for (std::size_t i = 0; i < shown[id].children.size(); ++i) {
            scene.rects[shown[id].children[i].index()] =
                scene.frames.at(id).layout->children[i].moved(scene.rect(id).corner());
        }
    }
    for (const Mark& mark : scene.marks.outlines) {
        scene.outlines.push_back(outlineOf(scene, mark));
    }
    scene.categories = categoriesIn(shown);
    for (const Link& link : shown.links) {
        scene.indirectEdges.insert(link.kind);
    }
    scene.indirectEdges.erase(EdgeKind::Data);
    return scene;
}

} // namespace fusescope
