#include "recorder/capture/capture.h"

#include "graph/core/error.h"
#include "graph/core/files.h"
#include "graph/core/fsr_reader.h"
#include "recorder/capture/capture_state.h"
#include "recorder/capture/kept_pass.h"
#include "recorder/capture/op_callbacks.h"
#include "recorder/capture/processor.h"
#include "recorder/capture/readings.h"
#include "recorder/capture/tensor_facts.h"
#include "recorder/capture/wrappers.h"

#include <torch/version.h>

#include <atomic>

namespace fusescope {
namespace {

std::atomic<std::shared_ptr<Capture>>& activeCapture() {
    static std::atomic<std::shared_ptr<Capture>> capture;
    return capture;
}

bool isDifferentiated(Values inputs) {
    bool requiresGradient = false;
    for (const c10::IValue& input : inputs) {
        forEachTensor(input, [&](const at::Tensor& tensor) {
            requiresGradient = requiresGradient || (tensor.defined() && tensor.requires_grad());
        });
    }
    return requiresGradient && c10::GradMode::is_enabled();
}

FsrWriter::Sink makeSink(const std::filesystem::path& file, std::string& bytes) {
    if (file.empty()) {
        return [&bytes](std::string_view more) { bytes += more; };
    }
    return [growing = std::make_shared<GrowingFile>(file)](std::string_view more) { growing->append(more); };
}

} // namespace

Capture::State::State(const CaptureOptions& options, Host& host)
    : onlyWatches(options.onlyWatches), file(options.file),
      writer(makeSink(options.file, bytes), !options.file.empty()), layers(writer), kept(options.kept),
      lifetimes(writer), storages(writer, host, options.lifetimes || options.backward ? &lifetimes : nullptr),
      tensors(writer, host, {options.statistics, options.sketches}, options.undoWrites ? &undo : nullptr,
              kept.get(), storages, declarations),
      gradients(host, tensors, storages, declarations, options.statistics),
      step(options.backward ? std::make_unique<StepTracker>(storages, gradients, !options.onlyWatches)
                            : nullptr),
      ops(writer, layers, tensors, storages, options.undoWrites ? &undo : nullptr, kept.get(), step.get()) {}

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
        const bool isConverted = owner && isConvertedParameter(tensor, name, state_->layers.module(owner));
        state_->tensors.declare(tensor, isConverted ? Origin::Parameter : origin, std::move(name), owner);
    }
}

void Capture::declarePacked(const c10::IValue& value) {
    const Lock lock(*host_);
    state_->ops.packedWeights().declare(value);
}

void Capture::declareAbsent(std::string name, std::int64_t entries, bool requiresGrad) {
    const Lock lock(*host_);
    state_->declarations.add({.name = std::move(name), .entries = entries, .requiresGrad = requiresGrad});
}

void Capture::standIn(const at::Tensor& tensor, const std::string& parameter) {
    const Lock lock(*host_);
    state_->tensors.standIn(tensor, parameter);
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
             "recording lacks them. Switch it on with torch.autograd._enable_record_function(True), and "
             "record again.");
    }
}

void Capture::suspend() {
    const Lock lock(*host_);
    at::removeCallback(std::exchange(state_->callback, 0));
    state_->mark.clear();
    state_->allocations.reset();
    activeCapture().store(nullptr);
}

void Capture::resume() {
    const Lock lock(*host_);
    if (std::shared_ptr<Capture> none; !activeCapture().compare_exchange_strong(none, shared_from_this())) {
        throw Error("Another recording is running in this process.",
                    "Let it finish before starting the next.");
    }
    if (state_->storages.tracksLifetimes()) {
        state_->allocations.emplace();
    }
    state_->callback = addOpCallbacks();
    state_->mark.set();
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
            const at::Tensor inner = innermost(*host_, tensor);
            const Unseen unseen;
            state_->kept->outputs.push_back(inner.clone());
        }
    }
}

bool Capture::enterLayer(ModuleId module, Via via, std::string_view method) {
    const Lock lock(*host_);
    if (!state_->running || !module || Pause::inEffect() || inBackward()) {
        return false;
    }
    state_->layers.enter(module, via, method);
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

bool Capture::isOlderNode(std::uint64_t thread, std::uint64_t number) {
    const Lock lock(*host_);
    return state_->step && state_->step->isOlder(thread, number);
}

void Capture::setStepping(bool isStepping) {
    const Lock lock(*host_);
    if (state_->running && state_->step) {
        state_->step->setStepping(isStepping);
    }
}

void Capture::noteGradient(const at::Tensor& leaf, bool hasChanged) {
    const Lock lock(*host_);
    if (const Pause pause; state_->running) {
        hasChanged ? state_->gradients.note(leaf) : state_->gradients.noteIfNew(leaf);
        if (StepTracker::Scope* scope = StepTracker::scope();
            hasChanged && scope != nullptr && scope->leaf.is_same(leaf)) {
            scope->leaf.reset(); // This is from the first of its hooks, and the others may change it.
        }
    }
}

void Capture::noteArrival(const std::string& parameter) {
    const Lock lock(*host_);
    state_->gradients.noteArrival(state_->declarations.parameterNamed(parameter));
}

void Capture::setUse(const at::Tensor& tensor, Use use) {
    const Lock lock(*host_);
    state_->storages.setUse(tensor, use);
}

void Capture::setSaved(const at::Tensor& tensor, std::uint64_t node) {
    const Lock lock(*host_);
    if (const NodeId saver = state_->ops.makerOfNode(node);
        saver && state_->running && state_->tensors.knows(tensor)) {
        state_->storages.setUse(tensor, Use::Saved, saver);
    }
}

bool Capture::beginOp(const at::RecordFunction& event, PendingOp& pending, PendingOp* outer) {
    const Lock lock(*host_);
    State& state = *state_;
    state.tensors.forgetComposites();
    if (state.step) { // A custom Function's event is no op, and comes before it takes its number.
        state.step->meetThread();
    }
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
    const bool isForked = !belongs && host_->runsForkedWork();
    belongs = belongs || (isForked && state.mark.isOnThisThread());
    for (std::size_t i = 0; !belongs && i < inputs.size(); ++i) {
        forEachTensor(inputs[i], [&](const at::Tensor& tensor) {
            belongs = belongs || (isRealTensor(tensor) && state.tensors.knows(tensor));
        });
    }
    if (!belongs) {
        return true;
    }
    if (isForked) {
        note("TorchScript forked work to other threads. Those ops have no layers of their own, "
             "and may come in another order next time.");
    }
    const bool takesForwardSite = inBackward() && state.step->phaseNow(false) == Phase::Backward;
    const SiteId site = takesForwardSite ? SiteId() : host_->locate(*this);
    if (state.step) {
        state.step->isInStepMethod = !inBackward() && host_->isInStepMethod() && !isDifferentiated(inputs);
    }
    placeInputs();
    // A trainer's `model.to(device)` would stand between each layer and its weights.
    const bool isIdle = state.onlyWatches && !state.layers.current() && op->convertsNothing(inputs) &&
                        state.tensors.ownership(inputs.front().toTensor()).parameter != nullptr;
    if (isIdle || state.ops.leavesOut(*op, inputs)) {
        return true;
    }
    const Origin ifNew = state.onlyWatches && !state.layers.insideCall() ? Origin::Input : Origin::Held;
    state.ops.begin(pending, *op, inputs, site, ifNew, outer);
    state.clock.begin(pending.node, inputs);
    if (state.step && op->schema.meaning.category == Category::Communication) {
        state.gradients.noteCollective([self = shared_from_this()] {
            const Lock again(*self->host_);
            self->state_->gradients.measureAgain();
        });
    }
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
        pending.operands.clear(); // Letting go of a tensor may take the host's lock, which is cheap here.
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
    const bool wasRunning = std::exchange(state.running, false);
    state.tensors.forgetComposites();
    state.undo.restore();
    if (wasRunning) {
        placeInputs();
        noteIfDeaf();
        state.layers.leaveAll();
        state.lifetimes.finish();
        if (state.step) {
            state.gradients.write(state.writer);
            state.step->finish();
        }
        state.writer.fact(fsr::unreadFact, std::to_string(state.declarations.unreadParameters() +
                                                          state.ops.packedWeights().unreadEntries()));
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
