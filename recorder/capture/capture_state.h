// What a Capture keeps, for it and its callbacks alone.
#pragma once

#include "recorder/capture/capture.h"
#include "recorder/capture/device_clock.h"
#include "recorder/capture/op_tracker.h"
#include "recorder/capture/thread_mark.h"

#include <set>

namespace fusescope {

struct Capture::State {
    State(const CaptureOptions& options, Host& host);

    bool onlyWatches;
    std::filesystem::path file;
    std::string bytes;
    FsrWriter writer;
    UndoLog undo;
    LayerStack layers;
    std::shared_ptr<KeptPass> kept;
    LifetimeTracker lifetimes;
    StorageTracker storages;
    Declarations declarations;
    TensorTracker tensors;
    Gradients gradients;
    std::unique_ptr<StepTracker> step;
    Operators operators;
    OpTracker ops;
    DeviceClock clock;
    std::optional<AllocationWatch> allocations;

    ska::flat_hash_map<const void*, ModuleId> modules;
    std::vector<std::pair<at::Tensor, std::string>> waitingInputs;
    std::set<std::string> notes;
    at::CallbackHandle callback = 0;
    ThreadMark mark;
    bool running = false;
    bool failed = false;
    std::string breakdown;
    NodeId blamed;
};

} // namespace fusescope
