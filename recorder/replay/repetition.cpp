#include "recorder/replay/repetition.h"

#include "graph/analysis/aliases.h"
#include "graph/core/node_text.h"

#include <c10/util/hash.h>

#include <algorithm>
#include <set>

namespace fusescope {
namespace {

/// Equal for two values that are computed in the same way from the same things.
using Digest = std::size_t;

Digest mix(Digest a, Digest b) {
    return c10::twang_mix64(c10::twang_mix64(a) + b);
}

Digest digestOf(std::string_view text) {
    return std::hash<std::string_view>()(text);
}

struct Summary {
    std::vector<std::pair<NodeId, Digest>> ops;
    Digest effects =
        0; ///< Of its outputs, its lasting writes, its random draws and what it let out of torch.
    std::string leftOver; ///< Says where it used what an earlier pass left.

    [[nodiscard]] std::set<Digest> digests() const {
        const auto all = ops | std::views::values;
        return {all.begin(), all.end()};
    }
};

/// Gives each value a digest. A tensor is a look at some memory, and each has one of its own.
class Numbering {
public:
    Numbering(const Graph& graph, const KeptPass& kept)
        : graph_(graph), kept_(kept), aliases_(graph), looks_(graph.size()) {}

    Summary run(PassStart start, PassStart end) {
        summary_ = {};
        start_ = NodeId(start.node);
        inputs_ = draws_ = 0;
        lasting_.clear();
        for (auto& [key, memory] : memories_) {
            memory.content = memory.isState ? mix(0, key) : memory.content;
        }
        for (NodeId id = start_; id.index() < end.node; id = NodeId(id.index() + 1)) {
            if (graph_.isOp(id)) {
                visitOp(id);
            } else if (graph_.isTensor(id) && !graph_.tensor(id).producer) {
                visitSource(id);
            }
        }
        for (std::size_t place = start.output; place < end.output; ++place) {
            affect(read(graph_.info().outputs[place].tensor, {}));
        }
        std::ranges::for_each(lasting_, [&](Digest write) { affect(write); });
        return std::move(summary_);
    }

private:
    struct Memory {
        Digest content = 0;
        NodeId first; ///< The first tensor on it.
        bool varies = false;
        bool isState = false; ///< The model had it before the first pass.
        bool isInput = false;
    };

    [[nodiscard]] std::size_t keyOf(NodeId tensor) const {
        const StorageId storage = graph_.tensor(tensor).storage;
        return storage ? 2 * storage.index() : (2 * tensor.index()) + 1;
    }

    [[nodiscard]] Digest typeDigest(NodeId tensor) const {
        const TensorType& type = graph_.type(tensor);
        return mix(digestOf(type.dtype), c10::get_hash(type.shape, type.strides));
    }

    void affect(Digest digest) { summary_.effects = mix(summary_.effects, digest); }

    Digest read(NodeId tensor, NodeId reader) {
        const Memory& memory = memories_[keyOf(tensor)];
        if (memory.varies && !memory.isState && memory.first < start_ && summary_.leftOver.empty()) {
            summary_.leftOver = reader ? "reads what an earlier one made, at " + mention(graph_, reader)
                                       : "returns what an earlier one made";
        }
        varies_ = varies_ || memory.varies;
        return mix(looks_[tensor.index()], memory.content);
    }

    /// TorchScript's `torch.tensor` runs no op, so its result seems to be another held tensor in each pass.
    [[nodiscard]] bool isLikeLiteral(NodeId id) const {
        const Tensor& tensor = graph_.tensor(id);
        return tensor.origin == Origin::Held && tensor.name().empty() && !memories_.contains(keyOf(id)) &&
               aliases_.writers(id).empty();
    }

    void visitSource(NodeId id) {
        const Origin origin = graph_.tensor(id).origin;
        const auto offset = kept_.aliasOffsets.find(id);
        const auto source = kept_.sources.find(id);
        const bool hasOffset = source != kept_.sources.end() && source->second.has_storage();
        looks_[id.index()] =
            mix(typeDigest(id), static_cast<Digest>(offset != kept_.aliasOffsets.end() ? offset->second
                                                    : hasOffset ? source->second.storage_offset()
                                                                : 0));
        const std::size_t key = keyOf(id);
        if (origin == Origin::Input) {
            looks_[id.index()] = mix(looks_[id.index()], ++inputs_);
            memories_.try_emplace(
                key, Memory{.content = mix(1, inputs_), .first = id, .varies = true, .isInput = true});
        } else if (hasOffset && !source->second.is_meta() &&
                   (origin == Origin::Literal || isLikeLiteral(id))) {
            const at::Tensor values = source->second.cpu().contiguous();
            memories_.insert_or_assign(
                key,
                Memory{digestOf({static_cast<const char*>(values.const_data_ptr()), values.nbytes()}), id});
        } else {
            memories_.try_emplace(key, Memory{mix(0, key), id, !aliases_.writers(id).empty(), true});
        }
    }

    Digest digestOfValue(const Value& value, NodeId op) {
        return value.visit([&]<class Data>(const Data& data) -> Digest {
            if constexpr (std::is_same_v<Data, NodeId>) {
                return data ? read(data, op) : 0;
            } else if constexpr (std::is_same_v<Data, Value::List>) {
                Digest all = data.size();
                std::ranges::for_each(data,
                                      [&](const Value& item) { all = mix(all, digestOfValue(item, op)); });
                return all;
            } else if constexpr (std::is_same_v<Data, Symbol>) {
                return digestOf(data.name);
            } else if constexpr (std::is_same_v<Data, std::complex<double>>) {
                return c10::get_hash(data.real(), data.imag());
            } else {
                return mix(value.data.index(), std::hash<Data>()(data));
            }
        });
    }

    void visitOp(NodeId id) {
        const Op& op = graph_.op(id);
        varies_ = op.random;
        Digest digest = mix(digestOf(graph_.name(id) + graph_.schema(id).overload), op.random ? ++draws_ : 0);
        for (const Value& argument : op.arguments) {
            digest = mix(digest, digestOfValue(argument, id));
        }
        summary_.ops.emplace_back(id, digest);
        if (op.random || (op.leak != Leak::None && varies_) || op.outcome != Outcome::Returned) {
            affect(digest);
        }
        for (const Value& argument : op.arguments | std::views::filter(&Value::written)) {
            argument.forEachTensor([&](NodeId tensor) {
                Memory& memory = memories_[keyOf(tensor)];
                memory.content = digest;
                memory.varies = memory.varies || varies_;
                if (memory.isState || memory.isInput) {
                    lasting_.push_back(digest);
                }
            });
        }
        const NodeId self = graph_.firstOperand(id);
        for (const NodeId result : graph_.results(id)) {
            const Digest own = mix(digest, graph_.tensor(result).slot);
            const bool isNew = memories_.try_emplace(keyOf(result), Memory{own, result, varies_}).second;
            const bool isSame =
                self && keyOf(self) == keyOf(result) && (writes(graph_, id) || isNoOp(graph_, id));
            looks_[result.index()] = isSame ? looks_[self.index()]
                                            : mix(typeDigest(result), isNew || writes(graph_, id) ? 0 : own);
        }
    }

    const Graph& graph_;
    const KeptPass& kept_;
    Aliases aliases_;
    std::vector<Digest> looks_; ///< By node.
    std::unordered_map<std::size_t, Memory> memories_;

    // Of the pass at hand.
    Summary summary_;
    NodeId start_;
    std::size_t inputs_ = 0;
    std::size_t draws_ = 0;
    std::vector<Digest> lasting_;
    bool varies_ = false; ///< The op at hand has read something that does.
};

} // namespace

std::string firstDeparture(const Graph& recording, const KeptPass& kept,
                           const std::vector<PassStart>& starts) {
    Numbering numbering(recording, kept);
    std::vector<Summary> passes;
    for (std::size_t index = 0; index < starts.size(); ++index) {
        const PassStart end = index + 1 < starts.size()
                                  ? starts[index + 1]
                                  : PassStart{recording.size(), recording.info().outputs.size()};
        const Summary& pass = passes.emplace_back(numbering.run(starts[index], end));
        if (!pass.leftOver.empty()) {
            return pass.leftOver;
        }
        // Only the first pass may do more, to fill a cache.
        if (pass.effects != passes.front().effects || (index > 1 && pass.digests() != passes[1].digests())) {
            const std::set<Digest> known = passes[pass.effects != passes.front().effects ? 0 : 1].digests();
            const auto novel =
                std::ranges::find_if(pass.ops, [&](const auto& op) { return !known.contains(op.second); });
            return novel != pass.ops.end() ? "runs differently at " + mention(recording, novel->first)
                                           : "returns or writes something else";
        }
    }
    return {};
}

std::string writeToLeftOver(const Graph& recording, const KeptPass& kept, const KeptPass& first) {
    const Aliases aliases(recording);
    for (const NodeId id : recording.ids()) {
        const auto source = kept.sources.find(id);
        if (source == kept.sources.end() || recording.tensor(id).origin != Origin::Held ||
            !recording.name(id).empty() || !source->second.has_storage() || aliases.writers(id).empty()) {
            continue;
        }
        if (std::ranges::none_of(first.sources | std::views::values, [&](const at::Tensor& found) {
                return found.has_storage() && found.storage().is_alias_of(source->second.storage());
            })) {
            return "writes to a tensor that the first did not find, at " +
                   mention(recording, aliases.writers(id).front());
        }
    }
    return {};
}

} // namespace fusescope
