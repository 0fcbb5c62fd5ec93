// What the recorder needs from the language that the model is written in.
#pragma once

#include "graph/core/ids.h"

#include <mutex>

namespace at {
class Tensor;
}

namespace fusescope {

class Capture;
struct Unwrapped;

/// As it stands, this serves C++ models. TorchScript and Python override parts of it.
class Host {
public:
    Host() = default;
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;
    virtual ~Host() = default;

    /// The lock that guards a Capture. It must be recursive. unlock() is given what lock() returned.
    virtual int lock() {
        mutex_.lock();
        return 0;
    }
    virtual void unlock(int /*ticket*/) { mutex_.unlock(); }

    /// Whether the calling thread can be running the model's code. Called without the lock.
    virtual bool runsOnThisThread() { return true; }
    /// Whether it is doing work that TorchScript forked, perhaps for another model.
    virtual bool runsForkedWork() { return false; }

    /// Called before each op. It may enter and leave layers, and returns the line that called the op.
    virtual SiteId locate(Capture& /*capture*/) { return {}; }

    /// Whether the op that was last located is inside an optimizer's `step` that does not run the model.
    virtual bool isInStepMethod() { return false; }

    /// Called when an op is about to read a tensor that may have been put in the place of a parameter.
    virtual void meet(const at::Tensor& /*tensor*/) {}

    /// Is given a subclass as its own only part, and fills in what that wraps.
    virtual void unwrap(Unwrapped& /*contents*/) {}

private:
    std::recursive_mutex mutex_;
};

class Lock {
public:
    explicit Lock(Host& host) : host_(host), ticket_(host.lock()) {}
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() { host_.unlock(ticket_); }

private:
    Host& host_;
    int ticket_;
};

} // namespace fusescope
