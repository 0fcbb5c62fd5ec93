// The layer calls that are open on each thread.
#pragma once

#include "graph/core/fsr_writer.h"

#include <chrono>
#include <thread>
#include <unordered_map>

namespace fusescope {

struct ModuleDeclaration {
    Module module;
    ModuleId parent;
    bool training = false;
    /// Calls of its children may go unannounced, and are then inferred from who owns the parameters.
    bool infersChildren = false;
};

class LayerStack {
public:
    explicit LayerStack(FsrWriter& writer) : writer_(writer) {}

    ModuleId declare(const ModuleDeclaration& declaration);
    void setTraining(ModuleId module, bool training) { modules_[module.index()].training = training; }
    [[nodiscard]] const Module& module(ModuleId id) const { return modules_.at(id.index()).module; }
    [[nodiscard]] const std::string& pathOf(ModuleId id) const { return module(id).path; }

    /// Makes the calling thread the pass's own, and starts the clock.
    void start();
    [[nodiscard]] std::uint64_t now() const;

    void enter(ModuleId module, Via via, std::string_view method);
    /// Leaves the layer that was entered last on this thread.
    void leave();
    void leaveAll();

    /// A parameter, or null, and a number that tells its parts apart.
    using Reading = std::pair<const void*, std::size_t>;
    /// Opens and closes inferred layers for an op that reads something of `owner`, or of no module.
    /// Reading the same again means that the layer was called again.
    void infer(ModuleId owner, Reading reading);

    /// Where a node made now belongs. A thread with no layer of its own works for the one that the pass's
    /// thread entered last.
    [[nodiscard]] NodeId current() const;
    /// The module that was entered last on this thread.
    [[nodiscard]] ModuleId entered() const;
    [[nodiscard]] bool infers() const;
    [[nodiscard]] bool insideCall() const;
    /// True on the pass's thread, and on any other while it is inside a layer.
    [[nodiscard]] bool threadTakesPart() const;

private:
    struct Open {
        NodeId node;
        ModuleId module;
        Via via;
        std::uint64_t start;
        std::vector<Reading> parametersRead;
    };
    using Stack = std::vector<Open>;

    Stack& ownStack();
    [[nodiscard]] const Stack& stack() const;
    [[nodiscard]] const Open* lastEntered() const { return lastEnteredIn(stack()); }
    [[nodiscard]] static const Open* lastEnteredIn(const Stack& layers);
    /// The parent of the outermost layer on a thread.
    [[nodiscard]] NodeId holderOf(ModuleId module) const;
    void push(ModuleId module, Via via, std::string_view method = {});
    void popTo(Stack& open, std::size_t size);
    void inferDownTo(ModuleId owner);

    FsrWriter& writer_;
    std::vector<ModuleDeclaration> modules_;
    std::vector<bool> hasChildren_;
    Stack passStack_;
    std::unordered_map<std::thread::id, Stack> stacks_; ///< Of the other threads.
    std::thread::id passThread_;
    std::chrono::steady_clock::time_point origin_;
};

} // namespace fusescope
