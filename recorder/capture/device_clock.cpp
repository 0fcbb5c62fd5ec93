#include "recorder/capture/device_clock.h"

#include "graph/core/fsr_writer.h"
#include "graph/core/text.h"
#include "recorder/capture/tensor_facts.h"

#include <c10/core/impl/VirtualGuardImpl.h>

#include <ranges>

namespace fusescope {

std::optional<c10::Device> acceleratorAmong(std::span<const c10::IValue> arguments) {
    std::optional<c10::Device> found;
    const auto consider = [&](c10::Device device) {
        found = found || device.is_cpu() || device.is_meta() ? found : device;
    };
    for (const c10::IValue& argument : arguments) {
        if (argument.isDevice()) {
            consider(argument.toDevice());
        }
        forEachTensor(argument, [&](const at::Tensor& tensor) {
            if (tensor.defined() && !tensor.is_cpu()) {
                consider(tensor.device());
            }
        });
    }
    return found;
}

void DeviceClock::begin(NodeId op, std::span<const c10::IValue> arguments) {
    if (const std::optional<c10::Device> device = acceleratorAmong(arguments)) {
        attempt([&] {
            constexpr std::size_t mostPending = 50'000; // Each holds memory of the driver's.
            read(mostPending);
            const auto event = [&] { return c10::Event(device->type(), c10::EventFlag::BACKEND_DEFAULT); };
            pending_.push_back(
                {op, c10::impl::VirtualGuardImpl(device->type()).getStream(*device), event(), event()});
            pending_.back().start.record(pending_.back().stream);
        });
    }
}

void DeviceClock::end(NodeId op) {
    // It is the last, unless a collective ran inside it, or another thread's op beside it.
    for (Interval& interval : pending_ | std::views::reverse) {
        if (interval.op <= op) {
            if (interval.op == op) {
                attempt([&] { interval.stop.record(interval.stream); });
            }
            return;
        }
    }
}

bool DeviceClock::settle() {
    attempt([&] { read(0); });
    return !nanoseconds_.empty() && !isBroken_;
}

void DeviceClock::read(std::size_t mostLeft) {
    for (; pending_.size() > mostLeft; pending_.pop_front()) {
        const Interval& interval = pending_.front();
        if (interval.stop.was_marked_for_recording()) {
            interval.stop.synchronize();
            nanoseconds_[interval.op] = nanosecondsIn(interval.start.elapsedTime(interval.stop) / 1000);
        }
    }
}

/// Some back ends' events keep no time, and those that a CUDA graph captured never happen.
void DeviceClock::attempt(c10::function_ref<void()> step) {
    try {
        if (!isBroken_) {
            step();
        }
    } catch (const c10::Error&) {
        isBroken_ = true;
    }
}

std::string DeviceClock::chunkFor(const Graph& graph) const {
    std::vector<std::uint64_t> byNode(graph.size());
    std::vector<std::uint64_t> durations;
    for (const NodeId id : graph.ids() | std::views::reverse) {
        if (graph.isOp(id)) {
            const auto timed = nanoseconds_.find(id);
            byNode[id.index()] = timed != nanoseconds_.end() ? timed->second : graph.op(id).time.duration;
        }
        if (!graph.isTensor(id)) {
            durations.push_back(byNode[id.index()]);
            if (const NodeId parent = graph.parent(id)) {
                byNode[parent.index()] += byNode[id.index()];
            }
        }
    }
    std::ranges::reverse(durations);
    return FsrWriter::durationsChunk(durations, fsr::clockFact, "device events");
}

} // namespace fusescope
