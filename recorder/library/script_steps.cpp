#include "recorder/library/script_steps.h"

#include "recorder/capture/capture.h"

#include <ATen/ops/lift_fresh.h>
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/runtime/custom_operator.h>

namespace fusescope {
namespace {

namespace jit = torch::jit;

const jit::Node& wrappedBy(const jit::Node& wrapper) {
    return **wrapper.g(c10::attr::Subgraph)->nodes().begin();
}

/// Runs the one node of its subgraph, and tells the recorder of it as the dispatcher would.
jit::Operation announced(const jit::Node* wrapper) {
    const jit::Node& node = wrappedBy(*wrapper);
    return [operation = node.getOperation(), schema = &node.schema()](jit::Stack& stack) mutable {
        at::RecordFunction event(at::RecordScope::FUNCTION);
        event.before(std::cref(*schema), &stack);
        operation(stack);
        event.setOutputs(c10::ArrayRef<c10::IValue>(stack));
    };
}

/// Runs the one node of its subgraph unseen, and tells the recorder of the result as Python's `torch.tensor`
/// does.
jit::Operation literal(const jit::Node* wrapper) {
    return [operation = wrappedBy(*wrapper).getOperation()](jit::Stack& stack) mutable {
        {
            const Capture::Pause pause;
            operation(stack);
        }
        const at::AutoDispatchBelowADInplaceOrView staysLeaf;
        at::lift_fresh(stack.back().toTensor());
    };
}

/// TorchScript makes a tensor of a list with `empty`, and fills that without an op. One of a single number
/// stays a held tensor, so that stored recordings still match their model.
bool makesLiteral(const jit::Node& node) {
    return (node.kind() == c10::aten::tensor || node.kind() == c10::aten::as_tensor) &&
           node.input(0)->type()->kind() == c10::TypeKind::ListType;
}

/// A copy of a module shares the free functions that it calls, so those cannot be changed where they are.
void inlineFunctions(jit::Block& block) {
    std::vector<std::pair<jit::Node*, jit::GraphFunction*>> calls;
    forEachNode(block, [&](jit::Node& node) {
        jit::GraphFunction* callee =
            node.kind() == c10::prim::CallFunction ? jit::tryToGraphFunction(&node) : nullptr;
        bool mustChange = false;
        if (callee != nullptr) {
            forEachNode(*callee->optimized_graph()->block(), [&](const jit::Node& inner) {
                mustChange = mustChange || makesLiteral(inner) || inner.kind() == c10::prim::fork;
            });
        }
        if (mustChange) {
            calls.emplace_back(&node, callee);
        }
    });
    for (const auto& [call, callee] : calls) {
        call->removeInput(0);
        jit::inlineCallTo(call, callee);
    }
}

/// The operator that must run this node for the recorder to see what it does, or null.
const char* wrapperFor(const jit::Node& node) {
    if (makesLiteral(node)) {
        return "fusescope::literal";
    }
    // `optimize_for_inference` puts in operators of TorchScript's own, which call oneDNN directly.
    const bool isUndispatched = node.kind().is_prim() &&
                                meaningOf(node.kind().toQualString()).kind != OpKind::Unlisted &&
                                node.maybeSchema() != nullptr;
    return isUndispatched ? "fusescope::announced" : nullptr;
}

void wrapUnseen(jit::Block& block) {
    for (auto node = block.nodes().begin(); node != block.nodes().end(); ++node) {
        std::ranges::for_each(node->blocks(), [](jit::Block* inner) { wrapUnseen(*inner); });
        if (const char* name = wrapperFor(**node)) {
            const auto holder = std::make_shared<jit::Graph>();
            holder->appendNode(holder->createClone(
                *node, [&](jit::Value* input) { return holder->addInput()->copyMetadata(input); }));
            jit::Node* wrapper =
                block.owningGraph()->create(c10::Symbol::fromQualString(name), node->inputs());
            wrapper->g_(c10::attr::Subgraph, holder)
                ->insertBefore(*node)
                ->setSourceRange(node->sourceRange());
            node->output()->replaceAllUsesWith(wrapper->output()->copyMetadata(node->output()));
            node.destroyCurrent();
        }
    }
}

void finished(jit::Stack& stack) {
    const auto future = c10::make_intrusive<c10::ivalue::Future>(stack.back().type());
    future->markCompleted(jit::pop(stack));
    jit::push(stack, future);
}

/// On another thread, forked ops would come in another order each time, and outside their layers.
void runForksAtOnce(jit::Block& block) {
    std::vector<jit::Node*> forks;
    forEachNode(block, [&](jit::Node& node) {
        if (node.kind() == c10::prim::fork) {
            forks.push_back(&node);
        }
    });
    for (jit::Node* fork : forks) {
        jit::Graph& graph = *fork->owningGraph();
        const jit::WithInsertPoint here(fork);
        const std::vector<jit::Value*> result =
            jit::insertGraph(graph, *fork->g(c10::attr::Subgraph), fork->inputs());
        jit::Node* future =
            graph.insertNode(graph.create(c10::Symbol::fromQualString("fusescope::finished"), result));
        fork->output()->replaceAllUsesWith(future->output()->copyMetadata(fork->output()));
        fork->destroy();
    }
}

} // namespace

void forEachNode(jit::Block& block, const std::function<void(jit::Node&)>& visit) {
    for (jit::Node* node : block.nodes()) {
        std::ranges::for_each(node->blocks(), [&](jit::Block* inner) { forEachNode(*inner, visit); });
        if (node->hasAttribute(c10::attr::Subgraph)) {
            forEachNode(*node->g(c10::attr::Subgraph)->block(), visit);
        }
        visit(*node);
    }
}

void exposeSteps(jit::Graph& graph) {
    constexpr auto staysInPlace = c10::AliasAnalysisKind::CONSERVATIVE;
    static const jit::RegisterOperators operators({
        jit::Operator("fusescope::announced(...) -> Tensor", announced, staysInPlace),
        jit::Operator("fusescope::literal(...) -> Tensor", literal, staysInPlace),
        jit::Operator("fusescope::finished(t result) -> Future(t)", finished, staysInPlace),
    });
    inlineFunctions(*graph.block());
    runForksAtOnce(*graph.block());
    wrapUnseen(*graph.block());
}

} // namespace fusescope
