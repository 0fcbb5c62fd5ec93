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
        linkDecisions();
    }

private:
    struct State {
        bool fromInput = false;
        std::uint32_t escapesBehind = 0;  ///< A path leads here from this many of the first escapes.
        std::uint32_t branchesBehind = 0; ///< And from this many of the first branches.
    };

    struct Escape {
        NodeId op;
        NodeId nextOp;
    };

    void inherit(NodeId from, NodeId to) {
        State& state = states_[to.index()];
        state.fromInput = state.fromInput || states_[from.index()].fromInput;
        state.escapesBehind = std::max(state.escapesBehind, states_[from.index()].escapesBehind);
        state.branchesBehind = std::max(state.branchesBehind, states_[from.index()].branchesBehind);
    }

    void link(NodeId from, NodeId to) {
        builder_.addEdge({from, to, EdgeKind::Escape});
        inherit(from, to);
    }

    void suspect(NodeId id) {
        if (states_[id.index()].escapesBehind < escapes_.size()) {
            link(escapes_.back().op, id);
        }
    }

    void visitTensor(NodeId id) {
        const Tensor& tensor = graph_.tensor(id);
        if (tensor.producer) {
            inherit(tensor.producer, id);
        } else if (tensor.origin == Origin::Input) {
            states_[id.index()].fromInput = true;
        } else if (tensor.origin == Origin::Literal ||
                   (tensor.origin == Origin::Held && tensor.name().empty())) {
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
        if (std::exchange(branchedJustNow_, false) || (op.leak == Leak::Branch && !branches_.empty())) {
            link(branches_.back(), id);
        }
        if (op.leak == Leak::Branch) {
            branches_.push_back(id);
            branchedJustNow_ = true;
            states_[id.index()].branchesBehind = static_cast<std::uint32_t>(branches_.size());
        } else if (leaksInput) {
            suspect(id);
            escapes_.push_back({id, {}});
            states_[id.index()].escapesBehind = static_cast<std::uint32_t>(escapes_.size());
        } else if (!escapes_.empty()) {
            escapes_.back().nextOp = std::min(escapes_.back().nextOp, id);
            if (readsExposed || takesNumbersFromProgram(graph_, id)) {
                suspect(id);
            }
        }
    }

    /// A branch may have decided how any later output was made. And an escape that reaches no output
    /// as data may have been branched on, as in `experts[choice.item()]`.
    void linkDecisions() {
        std::size_t escapesUsed = 0;
        for (const Terminal& output : builder_.info().outputs) {
            if (output.tensor.index() >= graph_.size() || !graph_.isTensor(output.tensor)) {
                continue; // The builder will refuse it.
            }
            const NodeId producer = graph_.tensor(output.tensor).producer;
            const NodeId last = producer ? producer : output.tensor;
            const auto earlier =
                static_cast<std::size_t>(std::ranges::lower_bound(branches_, last) - branches_.begin());
            if (states_[last.index()].branchesBehind < earlier) {
                link(branches_[earlier - 1], last);
            }
            escapesUsed = std::max<std::size_t>(escapesUsed, states_[last.index()].escapesBehind);
        }
        for (const Escape& escape : escapes_ | std::views::drop(escapesUsed)) {
            if (escape.nextOp &&
                states_[escape.nextOp.index()].escapesBehind < states_[escape.op.index()].escapesBehind) {
                link(escape.op, escape.nextOp);
            }
        }
    }

    GraphBuilder& builder_;
    const Graph& graph_;
    std::vector<Edge> recorded_;
    std::vector<State> states_;
    std::unordered_set<StorageId> exposed_;
    std::vector<Escape> escapes_;
    std::vector<NodeId> branches_;
    bool branchedJustNow_ = false;
};

} // namespace

void linkEscapes(GraphBuilder& builder) {
    const Graph& graph = builder.partial();
    if (std::ranges::any_of(graph.ops(), [&](NodeId op) { return graph.op(op).leak != Leak::None; })) {
        Linker(builder).run();
    }
}

} // namespace fusescope
