#include "graph/analysis/batch_sizes.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/batch.h"
#include "graph/analysis/cost.h"

#include <algorithm>
#include <cmath>

namespace fusescope {
namespace {

constexpr std::size_t highestPower = std::tuple_size_v<BatchSizes::ByPower> - 1;

/// Works out with which power of the batch each storage grows. Where the recording leaves that open, as when
/// a weight and an activation are of one size, it takes the higher.
class BatchPowers {
public:
    BatchPowers(const Graph& graph, const TrainingMemory& memory, const Batch& batch)
        : graph_(graph), blocks_(memory.blocks), batch_(batch.size),
          axes_(graph, batch.names, Axes::Wanted::Growth), powers_(blocks_.size()), isFixed_(blocks_.size()),
          follows_(blocks_.size()), opPowers_(graph.ops().size()) {
        startFromInputs(batch.names);
        std::ranges::for_each(batch.madeByLoop, [&](NodeId tensor) { startFrom(tensor); });
        std::ranges::for_each(graph.ops(), [&](NodeId op) { fixSummands(op); });
        for (std::size_t position = 0, next = 0; position < opPowers_.size(); ++position) {
            const NodeId op = graph.ops()[position];
            noteSeedsOf(op);
            const bool grows = followsBatch(op);
            for (; next < blocks_.size() && blocks_[next].begin <= position; ++next) {
                const TrainingMemory::Block& block = blocks_[next];
                if (block.maker && grows && !isGradientOfNumber(block, op) && !block.isInput &&
                    !isFixed_[next] && (block.use == Use::Temporary || block.use == Use::Saved)) {
                    powers_[next] = std::max(powers_[next], powerOfNew(block, op));
                    follows_[next] = powers_[next] > 0;
                }
            }
            if (grows) {
                opPowers_[position] = 1;
                forEachTensorOf(op, [&](NodeId tensor) {
                    opPowers_[position] = std::max(opPowers_[position], powerOf(tensor));
                });
            }
        }
    }

    [[nodiscard]] std::size_t ofBlock(std::size_t index) const { return powers_[index]; }
    [[nodiscard]] std::size_t ofOp(std::size_t position) const { return opPowers_[position]; }

    /// Of copies of its operands and results. A sum of truth values copies them as int64.
    [[nodiscard]] double growingBytesOf(NodeId op) const {
        double bytes = 0;
        forEachTensorOf(op, [&](NodeId tensor) {
            const TensorType& type = graph_.type(tensor);
            bytes += follows(tensor) ? byteCount(type) * (type.dtype == "bool" ? 8 : 1) : 0;
        });
        return bytes;
    }

private:
    [[nodiscard]] std::size_t blockOf(NodeId tensor) const { return graph_.tensor(tensor).storage.index(); }

    /// What follows from that of a loss need not grow: the loss may have a penalty on the weights.
    [[nodiscard]] bool isGradientOfNumber(const TrainingMemory::Block& block, NodeId op) const {
        return graph_.op(op).phase == Phase::Backward && block.tensor &&
               graph_.type(block.tensor).shape.empty();
    }

    /// A view of a dataset, or an expanded parameter, has the batch although its storage stays as it is.
    [[nodiscard]] bool follows(NodeId tensor) const {
        const NodeId maker = graph_.tensor(tensor).producer;
        return (blockOf(tensor) < follows_.size() && follows_[blockOf(tensor)]) ||
               (maker && isView(graph_, maker) && opPowers_[graph_.positionOf(maker)] > 0);
    }

    [[nodiscard]] std::size_t namedPowerOf(NodeId tensor) const {
        std::size_t power = 0;
        for (const std::string& label : axes_.of(tensor)) {
            for (std::size_t at = label.find(batchName); at != std::string::npos;
                 at = label.find(batchName, at + 1)) {
                ++power;
            }
        }
        return std::min(power,
                        batch_ > 1 ? highestPower : 1); // Any axis of size 1 may be taken for a batch of 1.
    }

    [[nodiscard]] std::size_t powerOf(NodeId tensor) const {
        return follows(tensor)
                   ? std::max<std::size_t>(blockOf(tensor) < powers_.size() ? powers_[blockOf(tensor)] : 0, 1)
                   : 0;
    }

    template <class Visit>
    void forEachTensorOf(NodeId op, const Visit& visit) const {
        graph_.op(op).forEachOperand(visit);
        std::ranges::for_each(graph_.results(op), visit);
    }

    /// A watched loop has other inputs too, such as the weights of an average. No layer reads those.
    void startFromInputs(const AxisNames& names) {
        for (const Terminal& input : graph_.info().inputs) {
            const bool hasBatch = names.contains(input.tensor);
            const bool isModels = isReadByLayer(graph_, input.tensor);
            if (const std::size_t index = blockOf(input.tensor); index < blocks_.size()) {
                follows_[index] = hasBatch || isModels || isDataset(graph_, input.tensor);
                powers_[index] = hasBatch || isModels ? 1 : 0;
            }
        }
    }

    /// A tensor that the loop made grows, unless it is a slice of something larger that does not.
    void startFrom(NodeId tensor) {
        if (const std::size_t index = blockOf(tensor); index < blocks_.size()) {
            const bool isWhole = static_cast<double>(blocks_[index].bytes) <= byteCount(graph_.type(tensor));
            follows_[index] = true;
            powers_[index] = isWhole && !blocks_[index].isInput ? 1 : powers_[index];
        }
    }

    /// The backward pass of a model without a loss starts from a single one, spread over each output.
    void noteSeedsOf(NodeId op) {
        graph_.op(op).forEachOperand([&](NodeId operand) {
            const TensorType& type = graph_.type(operand);
            if (graph_.op(op).phase == Phase::Backward && graph_.tensor(operand).origin == Origin::Held &&
                blockOf(operand) < blocks_.size() && distinctBytes(type) < byteCount(type)) {
                follows_[blockOf(operand)] =
                    std::ranges::any_of(graph_.info().outputs, [&](const Terminal& output) {
                        return follows(output.tensor) && graph_.type(output.tensor).shape == type.shape;
                    });
            }
        });
    }

    /// What is added to a parameter's gradient has the parameter's size.
    void fixSummands(NodeId op) {
        const NodeId target =
            graph_.op(op).phase == Phase::Backward && writes(graph_, op) ? graph_.firstOperand(op) : NodeId();
        if (target && blockOf(target) < blocks_.size() && blocks_[blockOf(target)].use == Use::Gradient) {
            graph_.op(op).forEachOperand([&](NodeId operand) {
                if (blockOf(operand) < blocks_.size() &&
                    graph_.type(operand).shape == graph_.type(target).shape) {
                    isFixed_[blockOf(operand)] = true;
                }
            });
        }
    }

    [[nodiscard]] bool readsBatch(NodeId op) const {
        if (isCast(graph_, op)) { // Of another tensor, it takes only the dtype.
            return follows(graph_.firstOperand(op));
        }
        bool reads = false;
        graph_.op(op).forEachOperand([&](NodeId operand) { reads = reads || follows(operand); });
        return reads;
    }

    /// Only values count: a parameter that an optimizer has written follows from no later input.
    [[nodiscard]] bool followsBatch(NodeId id) const {
        const Op& op = graph_.op(id);
        if (op.phase == Phase::Forward || op.phase == Phase::Optimizer) {
            return op.phase == Phase::Forward && (readsBatch(id) || isSizedByNumber(id));
        }
        // Other views may be of a weight, but `expand` spreads a sum's gradient over what was summed.
        const bool isSized = !op.isView || graph_.is(id, OpKind::Expand);
        return readsBatch(id) || (op.forward && isSized && opPowers_[graph_.positionOf(op.forward)] > 0);
    }

    /// `randn(len(x), 64)` and `queries.expand(len(x), -1, -1)` get the batch as a number.
    [[nodiscard]] bool isSizedByNumber(NodeId op) const {
        const OpMeaning& meaning = graph_.meaning(op);
        const bool takesSizes = meaning.axes == AxisRule::Expand || meaning.axes == AxisRule::Repeat ||
                                (meaning.category == Category::Creation && meaning.axes != AxisRule::Same);
        const NodeId result = graph_.op(op).resultCount == 1 ? graph_.op(op).firstResult : NodeId();
        if (!takesSizes || !result) {
            return false;
        }
        const std::int64_t size = firstSizeOf(graph_, result);
        const Shape& shape = graph_.type(result).shape;
        const bool hasBatch = shape.size() > 2 && shape[1] == batch_; // As where the sequence comes first.
        return namedPowerOf(result) > 0 || size == batch_ ||
               (batch_ > 1 && (hasBatch || (size > 0 && size % batch_ == 0)));
    }

    /// As `mean(0)` and `z.T @ z` do. The names say so only if every axis that grows has one.
    [[nodiscard]] bool sumsOverBatch(NodeId op) const {
        const AxisRule rule = graph_.meaning(op).axes;
        bool sums =
            batch_ > 1 && (rule == AxisRule::Matmul || rule == AxisRule::Einsum || rule == AxisRule::Reduce);
        graph_.op(op).forEachOperand([&](NodeId operand) {
            sums = sums && (!follows(operand) || namedPowerOf(operand) >= powerOf(operand));
        });
        return sums;
    }

    /// Whether it has a row and a column for each row of two tensors that grow, as `z @ z.T` and `cdist`
    /// have. The names do not say so where an op has no rule, or a size was given as a number.
    [[nodiscard]] bool pairsRows(NodeId op, const Shape& shape) const {
        std::vector<std::int64_t> rows;
        graph_.op(op).forEachOperand([&](NodeId operand) {
            const NodeId founder = follows(operand) && blockOf(operand) < blocks_.size()
                                       ? blocks_[blockOf(operand)].tensor
                                       : NodeId();
            if (founder && graph_.type(operand).shape.size() == 2) {
                rows.push_back(firstSizeOf(graph_, founder));
            }
        });
        const OpMeaning& meaning = graph_.meaning(op);
        if (meaning.kind == OpKind::Unlisted && rows.size() == 1 && rows[0] > 3 && shape.size() == 1) {
            const auto count = static_cast<double>(rows[0]);
            return 2 * elementCount(shape) == count * (count - 1); // `pdist` gives one triangle.
        }
        return batch_ > 1 && shape.size() == 2 && rows == shape && shape[0] % batch_ == 0 &&
               shape[1] % batch_ == 0 &&
               (meaning.category == Category::MatrixProduct || meaning.kind == OpKind::Unlisted);
    }

    /// A gradient, or a copy that an op keeps inside, is sized like a tensor of the op or of its forward op.
    [[nodiscard]] std::size_t powerOfNew(const TrainingMemory::Block& block, NodeId op) const {
        const std::size_t named = block.tensor ? namedPowerOf(block.tensor) : 0;
        const bool isActivation = graph_.op(op).phase != Phase::Backward && block.tensor &&
                                  graph_.tensor(block.tensor).producer == op;
        if (isActivation && named > 0 && batch_ > 1 && !readsBatch(op) &&
            graph_.type(block.tensor).shape == Shape{batch_, batch_}) {
            return 2; // As `eye(len(x))` is.
        }
        if (isActivation && named == 0 && sumsOverBatch(op)) {
            return 0;
        }
        if (isActivation && named == 0 && pairsRows(op, graph_.type(block.tensor).shape)) {
            return 2;
        }
        const NodeId forward = graph_.op(op).forward;
        std::optional<std::size_t> power;
        const auto compare = [&](NodeId other) {
            const TensorType& type = graph_.type(other);
            const auto bytes = static_cast<double>(block.bytes);
            const bool isAlike =
                block.tensor ? std::ranges::is_permutation(graph_.type(block.tensor).shape, type.shape)
                             : bytes == byteCount(type) || bytes == 2 * elementCount(type.shape);
            if (isAlike && other != block.tensor) {
                power = std::max(power.value_or(0), powerOf(other));
            }
        };
        graph_.op(op).forEachOperand(compare);
        if (forward) {
            forEachTensorOf(forward, compare);
        }
        // `cosine_similarity` keeps its operands as they are once they broadcast.
        if (!power && graph_.is(forward ? forward : op, OpKind::CosineSimilarity)) {
            const NodeId result = graph_.op(forward ? forward : op).firstResult;
            const bool isWhole =
                result && std::fmod(static_cast<double>(block.bytes), byteCount(graph_.type(result))) == 0;
            power = std::max<std::size_t>(isWhole ? namedPowerOf(result) : 0, 1);
        }
        // The result of a forward op has a weight's shape only by chance.
        return std::max(
            {power.value_or(!forward || readsBatch(op) ? 1 : 0), named, std::size_t{isActivation ? 1U : 0U}});
    }

    const Graph& graph_;
    const std::vector<TrainingMemory::Block>& blocks_;
    std::int64_t batch_;
    Axes axes_;
    // By block.
    std::vector<std::size_t> powers_;
    std::vector<bool> isFixed_;
    std::vector<bool> follows_;         ///< What is computed from it grows.
    std::vector<std::size_t> opPowers_; ///< By position, the highest among an op's tensors.
};

} // namespace

BatchSizes::BatchSizes(const Graph& graph, const TrainingMemory& memory) {
    if (!graph.isTrainingStep()) {
        return;
    }
    const Batch batch(graph);
    if (batch.size <= 0) {
        return;
    }
    recorded = static_cast<double>(batch.size);
    meaning = batch.meaning;

    const BatchPowers powers(graph, memory, batch);
    std::vector timelines(bytes_.size(), Timeline(memory.total.size()));
    for (std::size_t index = 0; index < memory.blocks.size(); ++index) {
        memory.blocks[index].addTo(timelines[powers.ofBlock(index)]);
    }
    // Scratch space holds copies of an op's tensors. That for weights stays the same at any batch size.
    for (const auto& [position, bytes] : graph.info().lifetimes->scratch) {
        if (position < memory.total.size()) {
            const double growing =
                std::min(static_cast<double>(bytes), powers.growingBytesOf(graph.ops()[position]));
            timelines[powers.ofOp(position)].add(position, position + std::size_t{1}, growing);
            timelines[0].add(position, position + std::size_t{1}, static_cast<double>(bytes) - growing);
        }
    }
    std::ranges::transform(timelines, bytes_.begin(), &Timeline::totals);
}

double BatchSizes::peakAt(double batch) const {
    double peak = 0;
    for (std::size_t position = 0; position < bytes_.front().size(); ++position) {
        double total = 0;
        for (const std::vector<double>& bytes : bytes_ | std::views::reverse) {
            total = (total * batch / recorded) + bytes[position];
        }
        peak = std::max(peak, total);
    }
    return peak;
}

std::optional<double> BatchSizes::largestIn(double bytes) const {
    constexpr int bits = 50;
    if (peakAt(std::exp2(bits)) <= std::max(bytes, peakAt(0))) {
        return std::nullopt;
    }
    double fits = 0;
    for (int bit = bits; bit-- > 0;) {
        const double step = std::exp2(bit);
        fits += peakAt(fits + step) <= bytes ? step : 0;
    }
    return fits;
}

} // namespace fusescope
