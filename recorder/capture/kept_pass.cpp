#include "recorder/capture/kept_pass.h"

#include "recorder/capture/device_clock.h"
#include "recorder/capture/readings.h"

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>

namespace fusescope {

void KeptPass::noteOp(NodeId op, bool random, std::span<const c10::IValue> arguments) {
    ops.push_back(op);
    const c10::Device operands = acceleratorAmong(arguments).value_or(c10::kCPU);
    c10::Device device = operands;
    std::optional<at::Generator> generator;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        const c10::IValue& argument = arguments[i];
        if (argument.isGenerator() || argument.isObject() || argument.isStorage()) {
            objects.emplace(std::pair(op, i), argument);
            generator = argument.isGenerator() ? argument.toGenerator() : generator;
        } else if (argument.isDevice()) {
            device = argument.toDevice();
        } else if (i == 0 && argument.isTensor() && argument.toTensor().defined()) {
            device = argument.toTensor().device();
        }
    }
    if (c10::GradMode::is_enabled()) {
        gradients[op] = true;
    }
    for (const c10::DeviceType type : {c10::kCPU, operands.type()}) {
        if (at::autocast::is_autocast_available(type) && at::autocast::is_autocast_enabled(type)) {
            autocast[op] = {type, at::autocast::get_autocast_dtype(type)};
        }
    }
    if (random && !device.is_meta()) {
        const Unseen unseen;
        const at::Generator used = generator.value_or(at::globalContext().defaultGenerator(device));
        randomness[op] = {used, used.get_state()};
    }
}

void KeptPass::noteEnd(NodeId op) {
    if (const auto random = randomness.find(op); random != randomness.end()) {
        const Unseen unseen;
        random->second.hasMoved = !random->second.generator.get_state().equal(random->second.state);
    }
}

} // namespace fusescope
