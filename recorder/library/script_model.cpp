#include "recorder/library/script_model.h"

#include "recorder/capture/capture.h"

#include <ATen/ops/lift_fresh.h>
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/runtime/custom_operator.h>

#include <ranges>
#include <unordered_set>

namespace fusescope {
namespace {

namespace jit = torch::jit;

void enter(jit::Stack& stack) {
    const bool called = jit::pop(stack).toBool();
    const c10::IValue self = jit::pop(stack);
    bool entered = false;
    if (const auto capture = Capture::active()) {
        const ModuleId module = capture->moduleAt(self.internalToPointer());
        entered = (called || module != capture->enteredModule()) &&
                  capture->enterLayer(module, called ? Via::Call : Via::Method);
    }
    jit::push(stack, entered);
}

void leave(jit::Stack& stack) {
    const bool entered = jit::pop(stack).toBool();
    if (const auto capture = Capture::active(); capture && entered) {
        capture->leaveLayer();
    }
}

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

/// TorchScript makes a tensor of a number or a list without an op that fills it.
bool makesLiteral(const jit::Node& node) {
    return (node.kind() == c10::aten::tensor || node.kind() == c10::aten::as_tensor) &&
           node.input(0)->type()->kind() != c10::TypeKind::TensorType;
}

/// A copy of a module shares the free functions that it calls, so those cannot be changed where they are.
void inlineLiteralMakers(jit::Block& block) {
    std::vector<std::pair<jit::Node*, jit::GraphFunction*>> calls;
    forEachNode(block, [&](jit::Node& node) {
        jit::GraphFunction* callee =
            node.kind() == c10::prim::CallFunction ? jit::tryToGraphFunction(&node) : nullptr;
        bool makesOne = false;
        if (callee != nullptr) {
            forEachNode(*callee->optimized_graph()->block(),
                        [&](const jit::Node& inner) { makesOne = makesOne || makesLiteral(inner); });
        }
        if (makesOne) {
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
        if (node->kind() == c10::prim::fork) {
            wrapUnseen(*node->g(c10::attr::Subgraph)->block());
        }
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

/// Freezing inlines methods and then frees them, but leaves them on each node's call stack, where asking for
/// the source line would read them. This puts a `living` function in their place.
void repairCallStack(jit::Node& node, jit::Function& living) {
    if (const auto stack = node.callstack()) {
        jit::InlinedCallStackPtr repaired;
        const std::vector<jit::InlinedCallStackEntry> entries = (*stack)->vec();
        for (const auto& [function, range, instance] : entries | std::views::reverse) {
            repaired = repaired ? c10::make_intrusive<jit::InlinedCallStack>(repaired, &living, range)
                                : c10::make_intrusive<jit::InlinedCallStack>(&living, range);
        }
        node.setCallStack(repaired);
    }
}

/// Conservative alias analysis keeps every pass from moving or removing the markers.
void registerMarkers() {
    static const jit::RegisterOperators markers({
        jit::Operator("fusescope::enter(Any module, bool called) -> bool", enter,
                      c10::AliasAnalysisKind::CONSERVATIVE),
        jit::Operator("fusescope::leave(bool entered) -> ()", leave, c10::AliasAnalysisKind::CONSERVATIVE),
        jit::Operator("fusescope::announced(...) -> Tensor", announced, c10::AliasAnalysisKind::CONSERVATIVE),
        jit::Operator("fusescope::literal(...) -> Tensor", literal, c10::AliasAnalysisKind::CONSERVATIVE),
    });
}

/// Tracing stores a module's second call as "forward1", and so on.
bool isForward(std::string_view method) {
    constexpr std::string_view forward = "forward";
    return method.starts_with(forward) &&
           method.find_first_not_of("0123456789", forward.size()) == std::string_view::npos;
}

void mark(jit::Graph& graph, bool called) {
    const jit::WithInsertPoint atStart(*graph.nodes().begin());
    jit::Node* entered = graph.insertNode(graph.create(c10::Symbol::fromQualString("fusescope::enter"),
                                                       {graph.inputs()[0], graph.insertConstant(called)}));
    entered->output()->setType(c10::BoolType::get());
    graph.appendNode(graph.create(c10::Symbol::fromQualString("fusescope::leave"), {entered->output()}, 0));
}

void redirectIn(jit::Block& block, c10::Device device) {
    for (jit::Node* node : block.nodes()) {
        for (jit::Block* inner : node->blocks()) {
            redirectIn(*inner, device);
        }
        if (node->kind() != c10::prim::Constant || !node->hasAttribute(c10::attr::value)) {
            continue;
        }
        const jit::Value* value = node->output();
        const bool namesDevice = value->type()->kind() == c10::TypeKind::DeviceObjType;
        const auto makesDevice = [](const jit::Use& use) { return use.user->kind() == c10::aten::device; };
        if (namesDevice || (value->type()->kind() == c10::TypeKind::StringType && value->hasUses() &&
                            std::ranges::all_of(value->uses(), makesDevice))) {
            if (node->s(c10::attr::value) != "meta") {
                node->s_(c10::attr::value, device.str());
            }
        } else if (node->kindOf(c10::attr::value) == jit::AttributeKind::t &&
                   node->t(c10::attr::value).dim() > 0) {
            node->t_(c10::attr::value, node->t(c10::attr::value).to(device));
            node->output()->setType(c10::TensorType::get());
        }
    }
}

/// Calls `change` with each method of a copy, once that can be watched op by op.
jit::Module watchableCopy(const jit::Module& module, const std::function<void(const jit::Method&)>& change) {
    registerMarkers();
    const jit::Module copy = module.clone(true);
    std::unordered_set<const jit::Graph*> seen; // Modules of one type share their graphs.
    for (const jit::Module& each : copy.modules()) {
        for (const jit::Method& method : each.get_methods()) {
            if (method.function().isGraphFunction() && seen.insert(method.graph().get()).second) {
                forEachNode(*method.graph()->block(),
                            [&](jit::Node& node) { repairCallStack(node, method.function()); });
                inlineLiteralMakers(*method.graph()->block());
                wrapUnseen(*method.graph()->block());
                change(method);
            }
        }
    }
    return copy;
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

jit::Module withLayerMarkers(const jit::Module& module, bool byCallMarked) {
    const c10::ivalue::Object* root = nullptr;
    return watchableCopy(module, [&](const jit::Method& method) {
        root = root != nullptr ? root : method.owner()._ivalue().get(); // Its methods come first.
        const bool isEntered = byCallMarked && method.owner()._ivalue().get() == root;
        mark(*method.graph(), isForward(method.name()) && !isEntered);
    });
}

c10::IValue callMarked(const jit::Module& module, jit::Module& marked, std::vector<c10::IValue> inputs) {
    // A copy has no hooks, and the original's would refuse it as `self` if their schemas were checked.
    const auto run = [&](jit::Function* hook, jit::Stack stack) {
        stack.insert(stack.begin(), {marked._ivalue(), c10::ivalue::Tuple::create(inputs)});
        hook->run(stack);
        return stack.front();
    };
    const std::shared_ptr<Capture> capture = Capture::active();
    const bool entered = capture->enterLayer(capture->moduleAt(marked._ivalue().get()), Via::Call);
    for (jit::Function* hook : module.type()->getForwardPreHooks()) {
        if (const c10::IValue changed = run(hook, {}); !changed.isNone()) {
            inputs = changed.isTuple() ? changed.toTupleRef().elements().vec() : std::vector{changed};
        }
    }
    c10::IValue result = marked.forward(inputs);
    for (jit::Function* hook : module.type()->getForwardHooks()) {
        if (c10::IValue changed = run(hook, {result}); !changed.isNone()) {
            result = std::move(changed);
        }
    }
    if (entered) {
        capture->leaveLayer();
    }
    return result;
}

jit::Module withAllOpsSeen(const jit::Module& module) {
    return watchableCopy(module, [](const jit::Method&) {});
}

void redirectDevices(const jit::Module& module, c10::Device device) {
    for (const jit::Module& each : module.modules()) {
        for (const jit::Method& method : each.get_methods()) {
            if (method.function().isGraphFunction()) {
                redirectIn(*method.graph()->block(), device);
            }
        }
    }
}

} // namespace fusescope
