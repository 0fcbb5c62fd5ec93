// Compile with NDEBUG even in a debug build: RecordFunction has another layout without it, and
// libtorch is built with it.
#include "recorder/capture/capture.h"

#include "graph/core/error.h"
#include "graph/core/files.h"
#include "graph/core/fsr_reader.h"
#include "recorder/capture/device_clock.h"
#include "recorder/capture/kept_pass.h"
#include "recorder/capture/op_tracker.h"
#include "recorder/capture/processor.h"
#include "recorder/capture/readings.h"
#include "recorder/capture/tensor_facts.h"
#include "recorder/capture/transforms.h"

#include <ATen/Parallel.h>
#include <torch/version.h>

#include <atomic>
#include <set>

namespace fusescope {
namespace {

using Lock = std::scoped_lock<Host>;

std::atomic<std::shared_ptr<Capture>>& activeCapture() {
    static std::atomic<std::shared_ptr<Capture>> capture;
    return capture;
}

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
    InCallback() { thisThread().inCallback = true; }
    InCallback(const InCallback&) = delete;
    InCallback& operator=(const InCallback&) = delete;
    ~InCallback() { thisThread().inCallback = false; }
};

FsrWriter::Sink makeSink(const std::filesystem::path& file, std::string& bytes) {
    if (file.empty()) {
        return [&bytes](std::string_view more) { bytes += more; };
    }
    return [growing = std::make_shared<GrowingFile>(file)](std::string_view more) { growing->append(more); };
}

} // namespace

struct Capture::State {
    State(const CaptureOptions& options, Host& host)
        : onlyWatches(options.onlyWatches), file(options.file),
          writer(makeSink(options.file, bytes), !options.file.empty()), layers(writer), kept(options.kept),
          lifetimes(writer), tensors(writer, host, {options.statistics, options.sketches}, kept.get(),
                                     options.lifetimes || options.backward ? &lifetimes : nullptr),
          step(options.backward
                   ? std::make_unique<StepTracker>(writer, tensors, options.statistics, options.undoWrites)
                   : nullptr),
          ops(writer, layers, tensors, options.undoWrites ? &undo : nullptr, kept.get(), step.get()) {}

    bool onlyWatches;
    std::filesystem::path file;
    std::string bytes;
    FsrWriter writer;
    UndoLog undo;
    LayerStack layers;
    std::shared_ptr<KeptPass> kept;
    LifetimeTracker lifetimes;
    TensorTracker tensors;
    std::unique_ptr<StepTracker> step;
    Operators operators;
    OpTracker ops;
    DeviceClock clock;
    std::optional<AllocationWatch> allocations;

    std::unordered_map<const void*, ModuleId> modules;
    std::vector<std::pair<at::Tensor, std::string>> waitingInputs;
    std::set<std::string> notes;
    at::CallbackHandle callback = 0;
    bool running = false;
    bool failed = false;
    std::string breakdown;
    NodeId blamed;
};

/// The two functions that libtorch calls around every op, nested ones included, on every thread.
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
        auto context = std::make_unique<Context>();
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
            const InCallback busy;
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
        if (--thisThread().openOps == 0) {
            thisThread().outermost = nullptr;
        }
        try {
            const InCallback busy;
            context->capture->endOp(event, context->pending);
        } catch (const std::exception& problem) {
            context->capture->breakDown(problem);
        }
    }

    static void onStep(Capture& capture, c10::function_ref<void(StepTracker&)> act) {
        try {
            const InCallback busy;
            const Lock lock(*capture.host_);
            if (capture.state_->running) {
                act(*capture.state_->step);
            }
        } catch (const std::exception& problem) {
            capture.breakDown(problem);
        }
    }

    static void noteInnerOp(const at::RecordFunction& event) {
        PendingOp* outer = thisThread().inCallback ? nullptr : thisThread().outermost;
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

Capture::Recomputing::Recomputing() {
    if (StepTracker::scope() != nullptr) {
        ++StepTracker::scope()->modules;
    }
}

Capture::Recomputing::~Recomputing() {
    if (StepTracker::scope() != nullptr) {
        --StepTracker::scope()->modules;
    }
}

Capture::Capture(const CaptureOptions& options, std::unique_ptr<Host> host)
    : host_(std::move(host)), state_(std::make_unique<State>(options, *host_)) {
    state_->writer.fact("torch", TORCH_VERSION);
    if (!lackingKernels().empty()) {
        state_->writer.fact(fsr::lackingFact, lackingKernels());
    }
    for (const auto& [key, value] : options.facts) {
        state_->writer.fact(key, value);
    }
}

Capture::~Capture() = default;

std::shared_ptr<Capture> Capture::active() {
    return activeCapture().load();
}

ModuleId Capture::declareModule(const void* key, const ModuleDeclaration& declaration) {
    const Lock lock(*host_);
    const ModuleId id = state_->layers.declare(declaration);
    state_->modules[key] = id;
    return id;
}

ModuleId Capture::moduleAt(const void* key) {
    const Lock lock(*host_);
    const auto found = state_->modules.find(key);
    return found == state_->modules.end() ? ModuleId() : found->second;
}

std::string Capture::pathOf(ModuleId module) {
    const Lock lock(*host_);
    return state_->layers.pathOf(module);
}

void Capture::setTraining(ModuleId module, bool training) {
    const Lock lock(*host_);
    state_->layers.setTraining(module, training);
}

void Capture::declareTensor(const at::Tensor& tensor, Origin origin, std::string name, ModuleId owner) {
    const Lock lock(*host_);
    if (tensor.defined()) {
        state_->tensors.declare(tensor, origin, std::move(name), owner);
    }
}

SiteId Capture::site(const Site& site) {
    const Lock lock(*host_);
    return state_->writer.add(site);
}

void Capture::note(const std::string& text) {
    const Lock lock(*host_);
    if (state_->notes.insert(text).second) {
        state_->writer.note(text);
    }
}

void Capture::start() {
    const Lock lock(*host_);
    resume();
    state_->layers.start();
    state_->running = true;
    noteIfDeaf();
    state_->writer.flush();
}

void Capture::noteIfDeaf() {
    if (!at::isRecordFunctionEnabled()) {
        note("RecordFunction was switched off, so torch did not tell of the ops that ran meanwhile, and the "
             "recording lacks "
             "them. Switch it on with torch.autograd._enable_record_function(True), and record again.");
    }
}

void Capture::suspend() {
    const Lock lock(*host_);
    at::removeCallback(std::exchange(state_->callback, 0));
    state_->allocations.reset();
    activeCapture().store(nullptr);
}

void Capture::resume() {
    const Lock lock(*host_);
    if (std::shared_ptr<Capture> none; !activeCapture().compare_exchange_strong(none, shared_from_this())) {
        throw Error("Another recording is running in this process.",
                    "Let it finish before starting the next.");
    }
    if (state_->tensors.tracksLifetimes()) {
        state_->allocations.emplace();
    }
    state_->callback =
        at::addGlobalCallback(at::RecordFunctionCallback(OpCallbacks::before, OpCallbacks::after)
                                  .needsInputs(true)
                                  .needsOutputs(true)
                                  .scopes({at::RecordScope::FUNCTION}));
}

void Capture::addInput(const at::Tensor& tensor, const std::string& name) {
    const Lock lock(*host_);
    state_->waitingInputs.emplace_back(tensor, name);
    if (state_->running && state_->layers.current()) {
        placeInputs();
    }
}

/// Inputs wait for the first layer or op, so that node 0 is the model.
void Capture::placeInputs() {
    if (state_->waitingInputs.empty()) {
        return;
    }
    for (const auto& [tensor, name] : std::exchange(state_->waitingInputs, {})) {
        state_->writer.input({state_->tensors.addInput(tensor, name), name});
    }
}

void Capture::addOutput(const at::Tensor& tensor, const std::string& name) {
    const Lock lock(*host_);
    if (state_->running && tensor.defined()) {
        placeInputs();
        state_->writer.output({state_->tensors.settle(tensor, state_->layers.current(), Origin::Held), name});
        if (state_->kept) {
            const at::Tensor inner = state_->tensors.innermost(tensor);
            const Unseen unseen;
            state_->kept->outputs.push_back(inner.clone());
        }
    }
}

bool Capture::enterLayer(ModuleId module, Via via) {
    const Lock lock(*host_);
    if (!state_->running || !module || Pause::inEffect() || inBackward()) {
        return false;
    }
    state_->layers.enter(module, via);
    state_->blamed = {};
    placeInputs();
    return true;
}

void Capture::leaveLayer(bool threw) {
    const Lock lock(*host_);
    if (state_->running) {
        if (threw && !state_->blamed) {
            state_->blamed = state_->layers.current();
        }
        state_->layers.leave();
        noteIfDeaf();
    }
}

ModuleId Capture::enteredModule() {
    const Lock lock(*host_);
    return state_->layers.entered();
}

bool Capture::threadTakesPart() {
    const Lock lock(*host_);
    return state_->running && !Pause::inEffect() && state_->layers.threadTakesPart();
}

bool Capture::insideCall() {
    const Lock lock(*host_);
    return state_->layers.insideCall();
}

bool Capture::knows(const at::Tensor& tensor) {
    const Lock lock(*host_);
    return state_->tensors.knows(tensor);
}

std::size_t Capture::nodeCount() {
    const Lock lock(*host_);
    return state_->writer.nodeCount();
}

NodeId Capture::nodeOf(const at::Tensor& tensor) {
    const Lock lock(*host_);
    return state_->tensors.nodeOf(tensor);
}

void Capture::linkSize(NodeId input, NodeId dependent) {
    const Lock lock(*host_);
    state_->writer.addEdge({input, dependent, EdgeKind::Escape});
}

bool Capture::inBackward() {
    return state_->step && StepTracker::inBackward();
}

void Capture::setStepping(bool isStepping) {
    const Lock lock(*host_);
    if (state_->running && state_->step) {
        state_->step->setStepping(isStepping);
    }
}

void Capture::setUse(const at::Tensor& tensor, Use use) {
    const Lock lock(*host_);
    state_->tensors.setUse(tensor, use);
}

void Capture::setSaved(const at::Tensor& tensor, std::uint64_t node) {
    const Lock lock(*host_);
    if (const NodeId saver = state_->ops.makerOfNode(node);
        saver && state_->running && state_->tensors.knows(tensor)) {
        state_->tensors.setUse(tensor, Use::Saved, saver);
    }
}

bool Capture::beginOp(const at::RecordFunction& event, PendingOp& pending, PendingOp* outer) {
    const Lock lock(*host_);
    State& state = *state_;
    Operator* op = state.running ? state.operators.find(event) : nullptr;
    if (op == nullptr) {
        return false;
    }
    const Values inputs = op->inputsOf(event);
    if (isTransformed(inputs)) {
        return false;
    }
    // Another thread's op is the model's if it reads one of the model's tensors.
    bool belongs = state.layers.threadTakesPart() || inBackward();
    for (std::size_t i = 0; !belongs && i < inputs.size(); ++i) {
        forEachTensor(inputs[i], [&](const at::Tensor& tensor) {
            belongs = belongs || (isRealTensor(tensor) && state.tensors.knows(tensor));
        });
    }
    if (!belongs) {
        return true;
    }
    const bool takesForwardSite = inBackward() && state.step->phaseNow(false) == Phase::Backward;
    const SiteId site = takesForwardSite ? SiteId() : host_->locate(*this);
    placeInputs();
    if (state.ops.leavesOut(*op, inputs)) {
        return true;
    }
    const Origin ifNew = state.onlyWatches && !state.layers.insideCall() ? Origin::Input : Origin::Held;
    state.ops.begin(pending, *op, inputs, site, ifNew, outer);
    state.clock.begin(pending.node, inputs);
    return true;
}

void Capture::endOp(const at::RecordFunction& event, PendingOp& pending) {
    if (pending.node) {
        const Lock lock(*host_);
        if (state_->running) {
            state_->clock.end(pending.node);
            state_->blamed = state_->ops.end(pending.op->outputsOf(event), pending) == Outcome::Threw
                                 ? pending.node
                                 : NodeId();
        }
    }
}

void Capture::breakDown(const std::exception& problem) {
    const Lock lock(*host_);
    const auto* fromTorch = dynamic_cast<const c10::Error*>(&problem);
    state_->breakdown = fromTorch != nullptr ? fromTorch->what_without_backtrace() : problem.what();
    state_->running = false;
}

void Capture::fail(const std::string& message) {
    const Lock lock(*host_);
    if (state_->running && !std::exchange(state_->failed, true)) {
        placeInputs();
        state_->writer.fail({message, state_->blamed ? state_->blamed : state_->layers.current()});
    }
}

std::string Capture::finish() {
    const Lock lock(*host_);
    State& state = *state_;
    if (state.callback == 0) {
        return {};
    }
    suspend();
    state.undo.restore();
    if (std::exchange(state.running, false)) {
        placeInputs();
        noteIfDeaf();
        state.layers.leaveAll();
        state.lifetimes.finish();
        if (state.step) {
            state.step->finish();
        }
        state.writer.fact(fsr::unreadFact, std::to_string(state.tensors.unreadParameters()));
        state.writer.end();
        if (state.clock.settle()) {
            state.bytes = state.file.empty() ? std::move(state.bytes) : readFile(state.file);
            state.bytes += state.clock.chunkFor(readRecording(state.bytes, "the recording"));
            if (!state.file.empty()) {
                writeFile(state.file, std::exchange(state.bytes, {}));
            }
        }
    } else {
        state.writer.abandon("The recorder could not go on: " + state.breakdown);
    }
    return std::move(state.bytes);
}

} // namespace fusescope
