// Compile with NDEBUG even in a debug build: RecordFunction has another layout without it, and
// libtorch is built with it.
#include "recorder/capture/op_callbacks.h"

#include "recorder/capture/capture_state.h"
#include "recorder/capture/tensor_facts.h"
#include "recorder/capture/wrappers.h"

#include <ATen/Parallel.h>

namespace fusescope {
namespace {

/// An op between its two callbacks.
struct OpenOp {
    OpenOp(const at::RecordFunction& own, std::shared_ptr<Capture> active)
        : event(&own), capture(std::move(active)) {}

    const at::RecordFunction* event;
    std::shared_ptr<Capture> capture;
    PendingOp pending;
};

struct ThreadState {
    int pauses = 0;
    bool inCallback = false;
    std::optional<OpenOp> outermost;
    std::optional<OpenOp> collective; ///< One inside that.
};

ThreadState& thisThread() {
    thread_local ThreadState state;
    return state;
}

/// Keeps the recorder from recording ops that it runs itself.
struct InCallback {
    explicit InCallback(ThreadState& own) : thread(own) { thread.inCallback = true; }
    InCallback(const InCallback&) = delete;
    InCallback& operator=(const InCallback&) = delete;
    ~InCallback() { thread.inCallback = false; }

    ThreadState& thread;
};

} // namespace

struct OpCallbacks {
    /// One of autograd's nodes, between its two callbacks.
    struct OpenNode final : at::ObserverContext {
        std::shared_ptr<Capture> capture;
        std::optional<Capture::Pause> pause;
        std::optional<StepTracker::Scope> scope;
    };

    static std::unique_ptr<at::ObserverContext> before(const at::RecordFunction& event) {
        ThreadState& thread = thisThread();
        if (thread.pauses > 0 || thread.inCallback ||
            (thread.outermost && !isNestedCollective(thread, event))) {
            return nullptr;
        }
        std::shared_ptr<Capture> active = Capture::active();
        if (!active || at::in_parallel_region() || !active->host_->runsOnThisThread()) {
            return nullptr;
        }
        Capture& capture = *active;
        if ((capture.state_->onlyWatches || capture.state_->step) &&
            std::string_view(event.name()).starts_with("autograd::engine::evaluate_function")) {
            return enterNode(std::move(active));
        }
        PendingOp* outer = thread.outermost ? &thread.outermost->pending : nullptr;
        std::optional<OpenOp>& open = outer != nullptr ? thread.collective : thread.outermost;
        bool isOp = false;
        try { // libtorch would turn an exception into a warning, and leave a silent gap.
            const InCallback busy(thread);
            isOp = capture.beginOp(event, open.emplace(event, std::move(active)).pending, outer);
        } catch (const std::exception& problem) {
            capture.breakDown(problem);
        }
        if (!isOp) {
            const InCallback busy(thread);
            open.reset();
        }
        return nullptr;
    }

    static void after(const at::RecordFunction& event, at::ObserverContext* context) {
        if (context != nullptr) {
            leaveNode(*static_cast<OpenNode*>(context)); // NOLINT(*-static-cast-downcast): before() made it.
            return;
        }
        ThreadState& thread = thisThread();
        if (thread.inCallback || !thread.outermost) {
            return;
        }
        std::optional<OpenOp>& open = thread.collective ? thread.collective : thread.outermost;
        if (open->event != &event) {
            noteInnerOp(event, thread.outermost->pending);
            return;
        }
        const InCallback busy(thread);
        try {
            open->capture->endOp(event, open->pending);
        } catch (const std::exception& problem) {
            open->capture->breakDown(problem);
        }
        open.reset();
    }

    static std::unique_ptr<OpenNode> enterNode(std::shared_ptr<Capture> capture) {
        auto node = std::make_unique<OpenNode>();
        if (capture->state_->step) {
            StepTracker::Scope& scope =
                node->scope.emplace(StepTracker::Scope{.outer = StepTracker::scope()});
            StepTracker::scope() = &scope;
            onStep(*capture, [&](StepTracker& step) { step.enter(scope); });
        } else {
            capture->note("A backward pass ran. Its ops are left out; backward=True records them.");
            node->pause.emplace();
        }
        node->capture = std::move(capture);
        return node;
    }

    static void leaveNode(const OpenNode& node) {
        if (node.scope) {
            StepTracker::scope() = node.scope->outer;
            onStep(*node.capture, [&](StepTracker& step) { step.leave(*node.scope); });
        }
    }

    static void onStep(Capture& capture, c10::function_ref<void(StepTracker&)> act) {
        try {
            const InCallback busy(thisThread());
            const Lock lock(*capture.host_);
            if (capture.state_->running) {
                act(*capture.state_->step);
            }
        } catch (const std::exception& problem) {
            capture.breakDown(problem);
        }
    }

    static void noteInnerOp(const at::RecordFunction& event, PendingOp& outer) {
        if (outer.multipliesShards && meaningOf(event.name()).kind == OpKind::Chunk) {
            outer.cutsShards = true;
        }
        if (!outer.inner) {
            return;
        }
        for (const c10::IValue& output : event.outputs()) {
            forEachTensor(output, [&](const at::Tensor& tensor) {
                // A wrapper's own storage has a size, but no memory.
                const c10::Storage* storage = tensor.defined() && !isSubclass(tensor)
                                                  ? storageOf(*tensor.unsafeGetTensorImpl())
                                                  : nullptr;
                const auto isOperand = [&](const Operand& operand) {
                    return operand.memory &&
                           operand.memory->storage._unsafe_get_target() == storage->unsafeGetStorageImpl();
                };
                // A list of hundreds of operands, as an optimizer passes, is not worth searching for each of
                // them.
                if (storage != nullptr && outer.operands.size() < 64 &&
                    std::ranges::none_of(outer.operands, isOperand)) {
                    outer.inner->see(*storage);
                }
            });
        }
    }

    /// DTensor runs collectives inside other ops. A wait there is only how the op gets at its operand.
    static bool isNestedCollective(const ThreadState& thread, const at::RecordFunction& event) {
        const PendingOp& outer = thread.outermost->pending;
        return !thread.collective && outer.node && isCommunication(event.name()) &&
               outer.op->schema.meaning.category != Category::Communication &&
               meaningOf(event.name()).kind != OpKind::Wait;
    }
};

Capture::Pause::Pause() {
    ++thisThread().pauses;
}

Capture::Pause::~Pause() {
    --thisThread().pauses;
}

bool Capture::Pause::inEffect() {
    return thisThread().pauses > 0;
}

std::uint64_t addOpCallbacks() {
    return at::addGlobalCallback(at::RecordFunctionCallback(OpCallbacks::before, OpCallbacks::after)
                                     .needsInputs(true)
                                     .needsOutputs(true)
                                     .scopes({at::RecordScope::FUNCTION}));
}

} // namespace fusescope
