// What a replay needs beyond the graph, none of which a .fsr file holds.
#pragma once

#include "graph/core/ids.h"

#include <ATen/core/Generator.h>
#include <ATen/core/ivalue.h>

#include <map>
#include <span>
#include <unordered_map>

namespace fusescope {

struct KeptPass {
    struct Randomness {
        at::Generator generator;
        at::Tensor state;      ///< Just before the op.
        bool hasMoved = false; ///< The op changed that state, as one with nothing to draw does not.
    };

    /// By node, the tensors that no op made. Once the pass's writes are undone, they are as it found them.
    std::unordered_map<NodeId, at::Tensor> sources;
    std::unordered_map<NodeId, std::int64_t> aliasOffsets;
    std::vector<at::Tensor> outputs; ///< Copies of what the pass really returned.
    c10::IValue result;              ///< Of a C++ model, with the tuples and dicts around those.

    std::vector<NodeId> ops; ///< In order.
    /// It wrote to a sparse or an mkldnn source. A graph does not say which tensors share the memory of
    /// those.
    bool writesWithoutStorage = false;

    // By op.
    std::unordered_map<NodeId, Randomness> randomness;
    std::unordered_map<NodeId, std::pair<c10::DeviceType, c10::ScalarType>> autocast;
    std::unordered_map<NodeId, bool> truths;    ///< What a branch gave the program.
    std::unordered_map<NodeId, bool> gradients; ///< Only where they were on.
    /// By op and position, the arguments that are objects: generators, packed weights, process groups.
    std::map<std::pair<NodeId, std::size_t>, c10::IValue> objects;

    /// Call just before the op runs.
    void noteOp(NodeId op, bool random, std::span<const c10::IValue> arguments);
    /// Call once it has run.
    void noteEnd(NodeId op);
};

} // namespace fusescope
