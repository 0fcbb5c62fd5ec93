// Times ops on an accelerator with its events, without waiting for it during the pass.
#pragma once

#include "graph/core/graph.h"

#include <ATen/core/ivalue.h>
#include <c10/core/Event.h>

#include <c10/util/FunctionRef.h>
#include <deque>
#include <map>
#include <span>

namespace fusescope {

/// The first device among an op's arguments that is neither the CPU nor meta.
std::optional<c10::Device> acceleratorAmong(std::span<const c10::IValue> arguments);

class DeviceClock {
public:
    void begin(NodeId op, std::span<const c10::IValue> arguments);
    void end(NodeId op);

    /// Waits for the device. False if no op ran on one, or its events cannot time.
    bool settle();
    /// What to append to the pass's recording. A layer's time becomes that of its ops.
    [[nodiscard]] std::string chunkFor(const Graph& graph) const;

private:
    struct Interval {
        NodeId op;
        c10::Stream stream;
        c10::Event start;
        c10::Event stop;
    };

    void read(std::size_t mostLeft);
    void attempt(c10::function_ref<void()> step);

    std::deque<Interval> pending_;
    std::map<NodeId, std::uint64_t> nanoseconds_;
    bool isBroken_ = false;
};

} // namespace fusescope
