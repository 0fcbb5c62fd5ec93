// Compile with NDEBUG even in a debug build: RecordFunction has another layout without it, and
// libtorch is built with it.
#include "recorder/capture/op_callbacks.h"

#include "recorder/capture/capture_state.h"
#include "recorder/capture/tensor_facts.h"

#include <ATen/Parallel.h>

namespace fusescope {
namespace {

struct ThreadState {
    int pauses = 0;
    bool inCallback = false;
    int openOps = 0; ///< 1 inside an op, 2 inside a collective inside an op.
    PendingOp* outermost = nullptr;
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
    struct Context final : at::ObserverContext {
        std::shared_ptr<Capture> capture;
        PendingOp pending;
        std::optional<Capture::Pause> pause;
        std::optional<StepTracker::Scope> scope;
    };

    static std::unique_ptr<at::ObserverContext> before(const at::RecordFunction& event) {
        ThreadState& thread = thisThread();
        if (thread.pauses > 0 || thread.inCallback ||
            (thread.openOps > 0 && !isNestedCollective(thread, event))) {
            return nullptr;
        }
        auto context = std::make_unique_for_overwrite<Context>();
        context->capture = Capture::active();
        if (!context->capture || at::in_parallel_region() || !context->capture->host_->runsOnThisThread()) {
            return nullptr;
        }
        Capture& capture = *context->capture;
        const bool isAutogradNode =
            (capture.state_->onlyWatches || capture.state_->step) &&
            std::string_view(event.name()).starts_with("autograd::engine::evaluate_function");
        if (isAutogradNode && !capture.state_->step) {
            capture.note("A backward pass ran. Its ops are left out; backward=True records them.");
            context->pause.emplace();
            return context;
        }
        if (isAutogradNode) {
            StepTracker::Scope& scope =
                context->scope.emplace(StepTracker::Scope{.outer = StepTracker::scope()});
            StepTracker::scope() = &scope;
            onStep(capture, [&](StepTracker& step) { step.enter(scope); });
            return context;
        }
        bool isOp = false;
        try { // libtorch would turn an exception into a warning, and leave a silent gap.
            const InCallback busy(thread);
            isOp = capture.beginOp(event, context->pending, thread.outermost);
        } catch (const std::exception& problem) {
            capture.breakDown(problem);
        }
        if (!isOp) {
            return nullptr;
        }
        if (thread.openOps++ == 0) {
            thread.outermost = &context->pending;
        }
        return context;
    }

    static void after(const at::RecordFunction& event, at::ObserverContext* base) {
        auto* context = static_cast<Context*>(base); // NOLINT(*-static-cast-downcast): before() made it.
        if (context == nullptr) {
            noteInnerOp(event);
            return;
        }
        if (context->scope) {
            StepTracker::scope() = context->scope->outer;
            onStep(*context->capture, [&](StepTracker& step) { step.leave(*context->scope); });
        }
        if (context->pause || context->scope) {
            return;
        }
        ThreadState& thread = thisThread();
        if (--thread.openOps == 0) {
            thread.outermost = nullptr;
        }
        try {
            const InCallback busy(thread);
            context->capture->endOp(event, context->pending);
        } catch (const std::exception& problem) {
            context->capture->breakDown(problem);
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

    static void noteInnerOp(const at::RecordFunction& event) {
        const ThreadState& thread = thisThread();
        PendingOp* outer = thread.inCallback ? nullptr : thread.outermost;
        if (outer == nullptr || !outer->inner) {
            return;
        }
        for (const c10::IValue& output : event.outputs()) {
            forEachTensor(output, [&](const at::Tensor& tensor) {
                const c10::Storage* storage =
                    tensor.defined() ? storageOf(*tensor.unsafeGetTensorImpl()) : nullptr;
                const auto isOperand = [&](const Operand& operand) {
                    return operand.memory &&
                           operand.memory->storage._unsafe_get_target() == storage->unsafeGetStorageImpl();
                };
                // A list of hundreds of operands, as an optimizer passes, is not worth searching for each of
                // them.
                if (storage != nullptr && outer->operands.size() < 64 &&
                    std::ranges::none_of(outer->operands, isOperand)) {
                    outer->inner->see(*storage);
                }
            });
        }
    }

    /// DTensor runs collectives inside other ops.
    static bool isNestedCollective(const ThreadState& thread, const at::RecordFunction& event) {
        return thread.openOps == 1 && isCommunication(event.name()) && thread.outermost->node &&
               thread.outermost->op->schema.meaning.category != Category::Communication;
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
