// The one recorder behind every kind of model. It hears of ops from libtorch, and of layers from
// whoever drives it.
#pragma once

#include "graph/core/fsr_writer.h"
#include "recorder/capture/host.h"
#include "recorder/capture/layer_stack.h"

#include <filesystem>
#include <map>
#include <memory>

namespace at {
struct RecordFunction;
}

namespace c10 {
struct IValue;
}

namespace fusescope {

struct KeptPass;

struct CaptureOptions {
    /// Write here as the pass runs. If empty, finish() returns the bytes.
    std::filesystem::path file;
    std::map<std::string, std::string> facts;
    /// Undo, at the end, the pass's writes to tensors that existed before it.
    bool undoWrites = false;
    /// What runs is not one call with known inputs. An unknown tensor that is read outside every
    /// layer call is then an input, and a backward pass is no part of the recording unless `backward` says
    /// so.
    bool onlyWatches = false;
    bool statistics = false; ///< Record the range, mean and NaN count of every tensor.
    /// If set, it is filled with what a replay needs. That takes `undoWrites` too.
    std::shared_ptr<KeptPass> kept;
    bool sketches = false;  ///< Record a sketch of every tensor, to compare values by.
    bool lifetimes = false; ///< Record when each storage is made and freed.
    bool backward = false;  ///< Tell the phases of a training step apart. That records lifetimes too.
};

struct PendingOp;

/// Make one with std::make_shared, declare the model, start(), run the model, and finish(). Every
/// method takes the host's lock. libtorch's callbacks are plain functions, so a process can run
/// only one Capture at a time.
class Capture : public std::enable_shared_from_this<Capture> {
public:
    Capture(const CaptureOptions& options, std::unique_ptr<Host> host);
    Capture(const Capture&) = delete;
    Capture& operator=(const Capture&) = delete;
    ~Capture();

    /// The capture that is running, or null.
    static std::shared_ptr<Capture> active();

    /// `key` is the module's address, by which moduleAt() finds it.
    ModuleId declareModule(const void* key, const ModuleDeclaration& declaration);
    ModuleId moduleAt(const void* key);
    std::string pathOf(ModuleId module);
    void setTraining(ModuleId module, bool training);
    void declareTensor(const at::Tensor& tensor, Origin origin, std::string name, ModuleId owner);
    /// See PackedWeights::declare.
    void declarePacked(const c10::IValue& value);
    /// For a parameter that no tensor holds whole until a stand-in does.
    void declareAbsent(std::string name, std::int64_t entries, bool requiresGrad);
    /// See TensorTracker::standIn.
    void standIn(const at::Tensor& tensor, const std::string& parameter);
    SiteId site(const Site& site);
    void note(const std::string& text);

    void start();
    void addInput(const at::Tensor& tensor, const std::string& name);
    void addOutput(const at::Tensor& tensor, const std::string& name);

    /// The callbacks before and after a layer. Call leaveLayer only if enterLayer returned true.
    bool enterLayer(ModuleId module, Via via, std::string_view method = {});
    void leaveLayer(bool threw = false);
    /// The module that this thread entered last.
    ModuleId enteredModule();
    bool threadTakesPart();
    bool insideCall();
    bool knows(const at::Tensor& tensor);

    /// How many nodes there are so far, which is the id of the next.
    std::size_t nodeCount();
    /// The latest node of a tensor. No id if it has none yet.
    NodeId nodeOf(const at::Tensor& tensor);
    /// Says that an op or a literal depends on a size of this input: see takesSize.
    void linkSize(NodeId input, NodeId dependent);

    /// Whether this thread is in a backward pass that is recorded as one. Layers are not entered there.
    bool inBackward();
    /// As StepTracker::isOlder.
    bool isOlderNode(std::uint64_t thread, std::uint64_t number);
    /// Between the two calls of an optimizer's step.
    void setStepping(bool isStepping);
    /// As the methods of Gradients: `note` if `hasChanged`, and otherwise `noteIfNew`.
    void noteGradient(const at::Tensor& leaf, bool hasChanged);
    void noteArrival(const std::string& parameter);
    void setUse(const at::Tensor& tensor, Use use);
    /// Autograd's node with this sequence number keeps the tensor.
    void setSaved(const at::Tensor& tensor, std::uint64_t node);

    /// Stops hearing of ops, so that another capture can run, and goes on.
    void suspend();
    void resume();

    /// Marks the pass as failed, at the op or in the layer that the exception came from.
    void fail(const std::string& message);
    /// Stops recording and closes the file. Returns the recording, unless it went to a file.
    std::string finish();

    /// Leaves out what this thread does while it lives.
    class Pause {
    public:
        Pause();
        Pause(const Pause&) = delete;
        Pause& operator=(const Pause&) = delete;
        ~Pause();
        static bool inEffect();
    };

    /// Says, while it lives, that what this thread's backward pass runs is a module's forward.
    class Recomputing {
    public:
        Recomputing();
        Recomputing(const Recomputing&) = delete;
        Recomputing& operator=(const Recomputing&) = delete;
        ~Recomputing();
    };

private:
    friend struct OpCallbacks;

    /// Returns false for an event that is no operator, or in whose place the ops inside it are recorded.
    bool beginOp(const at::RecordFunction& event, PendingOp& pending, PendingOp* outer);
    void endOp(const at::RecordFunction& event, PendingOp& pending);
    void breakDown(const std::exception& problem);
    void placeInputs();
    void noteIfDeaf();

    struct State;
    std::unique_ptr<Host> host_;
    std::unique_ptr<State> state_;
};

} // namespace fusescope
