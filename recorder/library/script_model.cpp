#include "recorder/library/script_model.h"

#include "recorder/capture/capture.h"
#include "recorder/library/script_steps.h"

#include <torch/csrc/jit/runtime/custom_operator.h>

#include <ranges>
#include <unordered_set>

namespace fusescope {
namespace {

namespace jit = torch::jit;

void enter(jit::Stack& stack) {
    const std::string method = jit::pop(stack).toStringRef();
    const bool called = method.empty();
    const c10::IValue self = jit::pop(stack);
    bool entered = false;
    if (const auto capture = Capture::active()) {
        const ModuleId module = capture->moduleAt(self.internalToPointer());
        entered = (called || module != capture->enteredModule()) &&
                  capture->enterLayer(module, called ? Via::Call : Via::Method, method);
    }
    jit::push(stack, entered);
}

void leave(jit::Stack& stack) {
    const bool entered = jit::pop(stack).toBool();
    if (const auto capture = Capture::active(); capture && entered) {
        capture->leaveLayer();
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
        jit::Operator("fusescope::enter(Any module, str method) -> bool", enter,
                      c10::AliasAnalysisKind::CONSERVATIVE),
        jit::Operator("fusescope::leave(bool entered) -> ()", leave, c10::AliasAnalysisKind::CONSERVATIVE),
    });
}

/// Tracing stores a module's second call as "forward1", and so on.
bool isForward(std::string_view method) {
    constexpr std::string_view forward = "forward";
    return method.starts_with(forward) &&
           method.find_first_not_of("0123456789", forward.size()) == std::string_view::npos;
}

/// Without a `method`, the graph is a call of its module.
void mark(jit::Graph& graph, const std::string& method) {
    const jit::WithInsertPoint atStart(*graph.nodes().begin());
    jit::Node* entered = graph.insertNode(graph.create(c10::Symbol::fromQualString("fusescope::enter"),
                                                       {graph.inputs()[0], graph.insertConstant(method)}));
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
                exposeSteps(*method.graph());
                change(method);
            }
        }
    }
    return copy;
}

} // namespace

jit::Module withLayerMarkers(const jit::Module& module, bool byCallMarked) {
    const c10::ivalue::Object* root = nullptr;
    return watchableCopy(module, [&](const jit::Method& method) {
        root = root != nullptr ? root : method.owner()._ivalue().get(); // Its methods come first.
        const bool isEntered = byCallMarked && method.owner()._ivalue().get() == root;
        mark(*method.graph(), isForward(method.name()) && !isEntered ? "" : method.name());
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
