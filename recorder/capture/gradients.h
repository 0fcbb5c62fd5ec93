// Notes which parameters get a gradient, and measures its norm.
#pragma once

#include "recorder/capture/tensor_tracker.h"

namespace fusescope {

/// Call inside a backward pass. If that raises, `callback` is never called.
void atEndOfBackward(std::function<void()> callback);

class Gradients {
public:
    /// Without `measures`, no norm is known.
    Gradients(Host& host, TensorTracker& tensors, StorageTracker& storages, const Declarations& declarations,
              bool measures)
        : host_(host), tensors_(tensors), storages_(storages), declarations_(declarations),
          measures_(measures) {}

    /// Call when a leaf's gradient has changed.
    void note(const at::Tensor& leaf);
    /// Call before an optimizer's step. A gradient may have come from `autograd.grad`, or a hook may be about
    /// to use and drop one that autograd has only just made.
    void noteIfNew(const at::Tensor& leaf);
    /// For the gradient of a stand-in that is no leaf. Its norm is not known.
    void noteArrival(const Declared& parameter) { seen_.try_emplace(&parameter, Seen{parameter.tensor}); }
    /// A collective in a backward pass may change gradients that have been measured. So `callback` is called
    /// at the end of that pass, and should take the lock and call measureAgain().
    void noteCollective(std::function<void()> callback);
    void measureAgain();

    /// Lists the parameters that require a gradient, if any got one.
    void write(FsrWriter& writer) const;

    /// Whether an optimizer is stepping. A gradient that changes meanwhile, as in a closure, is the step's.
    bool isStepping = false;

private:
    static constexpr double unknown = -1;

    struct Seen {
        WeakTensor leaf;
        double norm = unknown;
        bool isSpent = false; ///< An optimizer has stepped with it.
        /// The norm at the last step. A GAN's discriminator gets another gradient afterwards, which none
        /// uses.
        std::optional<double> stepped;
    };

    Host& host_;
    TensorTracker& tensors_;
    StorageTracker& storages_;
    const Declarations& declarations_;
    bool measures_;
    std::unordered_map<const Declared*, Seen> seen_;
    int reducingPass_ = -1;
};

} // namespace fusescope
