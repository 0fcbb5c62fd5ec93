#include "graph/core/escapes.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace fusescope {
namespace {

/// The settings of these categories follow from their weights, not from data.
bool takesNumbersFromProgram(const Graph& graph, NodeId op) {
    const Category category = graph.meaning(op).category;
    if (category == Category::Convolution || category == Category::Normalisation) {
        return false;
    }
    bool found = false;
    for (const Value& argument : graph.op(op).arguments) {
        if (!argument.isDefault) {
            argument.forEachLeaf([&](const Value& leaf) {
                found = found || leaf.number() || leaf.as<std::complex<double>>() != nullptr;
            });
        }
    }
    return found;
}

class Linker {
public:
    explicit Linker(GraphBuilder& builder)
        : builder_(builder), graph_(builder.partial()), recorded_(builder.addedEdges()),
          states_(graph_.size()) {
        std::ranges::stable_sort(recorded_, {}, &Edge::to);
    }

    void run() {
        auto edge = recorded_.begin();
        for (const NodeId id : graph_.ids()) {
            for (; edge != recorded_.end() && edge->to == id; ++edge) {
                if (edge->kind != EdgeKind::Order) {
                    inherit(edge->from, id);
                }
            }
            if (graph_.isOp(id)) {
                visitOp(id);
            } else if (graph_.isTensor(id)) {
                visitTensor(id);
            }
        }
    }

private:
    struct State {
        bool fromInput = false;
        std::uint32_t escapesBehind = 0; ///< A path leads here from this many of the first escapes.
    };

    void inherit(NodeId from, NodeId to) {
        State& state = states_[to.index()];
        state.fromInput = state.fromInput || states_[from.index()].fromInput;
        state.escapesBehind = std::max(state.escapesBehind, states_[from.index()].escapesBehind);
    }

    void link(NodeId from, NodeId to) {
        builder_.addEdge({from, to, EdgeKind::Escape});
        inherit(from, to);
    }

    void suspect(NodeId id) {
        if (states_[id.index()].escapesBehind < escapeCount_) {
            link(lastEscape_, id);
        }
    }

    void visitTensor(NodeId id) {
        const Tensor& tensor = graph_.tensor(id);
        if (tensor.producer) {
            inherit(tensor.producer, id);
        } else if (tensor.origin == Origin::Input) {
            states_[id.index()].fromInput = true;
        } else if (tensor.origin == Origin::Literal ||
                   (tensor.origin == Origin::Held && tensor.name.empty())) {
            suspect(id); // A tensor that the model was not seen to hold may be new, as from frombuffer().
        }
    }

    void visitOp(NodeId id) {
        const Op& op = graph_.op(id);
        bool readsExposed = false;
        op.forEachOperand([&](NodeId operand) {
            inherit(operand, id);
            readsExposed = readsExposed || exposed_.contains(graph_.tensor(operand).storage);
        });
        const bool leaksInput = op.leak != Leak::None && states_[id.index()].fromInput;
        if (const NodeId operand = graph_.firstOperand(id); operand && op.leak == Leak::Memory) {
            if (const StorageId storage = graph_.tensor(operand).storage) {
                exposed_.insert(storage);
            }
        }
        if (op.leak != Leak::None && !leaksInput) {
            return;
        }
        if (lastBranch_) {
            link(std::exchange(lastBranch_, {}), id);
        }
        if (op.leak == Leak::Branch) {
            lastBranch_ = id;
        } else if (leaksInput) {
            suspect(id);
            lastEscape_ = id;
            states_[id.index()].escapesBehind = ++escapeCount_;
        } else if (escapeCount_ > 0 && (readsExposed || takesNumbersFromProgram(graph_, id))) {
            suspect(id);
        }
    }

    GraphBuilder& builder_;
    const Graph& graph_;
    std::vector<Edge> recorded_;
    std::vector<State> states_;
    std::unordered_set<StorageId> exposed_;
    NodeId lastEscape_;
    NodeId lastBranch_;
    std::uint32_t escapeCount_ = 0;
};

} // namespace

void linkEscapes(GraphBuilder& builder) {
    Linker(builder).run();
}

} // namespace fusescope
