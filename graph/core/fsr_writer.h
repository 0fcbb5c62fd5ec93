// Writes a recording as the pass runs, to memory or to a file.
#pragma once

#include "graph/core/fsr_bytes.h"
#include "graph/core/fsr_format.h"
#include "graph/core/nodes.h"

#include <deque>
#include <functional>
#include <span>
#include <unordered_map>

namespace fusescope {

/// Mirrors GraphBuilder: the ids that it returns are those that the reader will give.
class FsrWriter {
public:
    /// Receives the header and then whole chunks, in order.
    using Sink = std::function<void(std::string_view)>;

    /// A crash loses at most this many ops.
    static constexpr std::size_t opsPerChunk = 256;

    /// With `eager`, the first ops are each handed over as they begin and end, so that a small model
    /// that crashes shows exactly where.
    explicit FsrWriter(Sink sink, bool eager = false);

    void fact(std::string_view key, std::string_view value);
    void note(std::string_view text);

    ModuleId add(const Module& module);
    SchemaId add(const Schema& schema);
    /// Equal sites, and equal types, are written once.
    SiteId add(const Site& site);
    TypeId add(const TensorType& type);

    NodeId beginLayer(NodeId parent, const Layer& layer, std::string_view method = {});
    void endLayer(NodeId layer, std::uint64_t duration);
    NodeId addTensor(NodeId parent, const Tensor& tensor);
    NodeId beginOp(NodeId parent, const Op& op);
    NodeId endOp(NodeId op, Outcome outcome, std::uint64_t duration, std::span<const Tensor> results);
    [[nodiscard]] std::size_t nodeCount() const { return nodeCount_; }
    void addEdge(const Edge& edge);
    void standIn(NodeId tensor, std::string_view parameter, bool requiresGrad);
    void mask(NodeId tensor, Causal form);
    void values(NodeId tensor, const Numbers& numbers);
    void statistics(NodeId tensor, const Statistics& measured);

    void sketch(NodeId tensor, const ValueSketch& sketched);

    /// These speak of the op that began last.
    void storage(StorageId id, std::uint64_t bytes, bool predatesPass, bool isMeta);
    void resized(StorageId id, std::uint64_t bytes, bool beforeLastOp);
    void freed(StorageId id, bool beforeLastOp);
    void tangents(NodeId op);
    void wroteNan(NodeId op);
    void redistributes(NodeId op);
    void scratch(std::uint64_t bytes);
    void used(StorageId id, Use use, NodeId saver);
    void gradient(const Gradient& gradient);

    void input(const Terminal& terminal);
    void output(const Terminal& terminal);
    void fail(const Failure& failure);
    /// Marks the file as whole. What a thread that was in the middle of an op still writes is dropped.
    void end();
    /// Ends the file with a failure, dropping a record that an exception left half made.
    void abandon(std::string message);
    void flush();
    /// Whether it still hands over each op at once.
    [[nodiscard]] bool isEager() const { return eager_ && opCount_ <= opsPerChunk; }

    /// The chunk that closes a recording whose worker died, with the reason.
    static std::string closingChunk(std::string_view message);
    /// A chunk to append to a whole recording, whose fact replaces any of that key.
    static std::string factChunk(const std::string& key, const std::string& value);
    /// A chunk to append to a whole recording, with a time for each op and layer, in order, and a fact that
    /// says what times they are.
    static std::string durationsChunk(std::span<const std::uint64_t> durations, const std::string& key,
                                      const std::string& value);

    /// Likewise. `fields` are from compilationFields.
    static std::string compilationChunk(const fsr::Bytes& fields);

private:
    void put(auto... numbers) { record_.number(numbers...); }
    void putReal(double number);
    void putText(std::string_view text);
    /// For a text that is likely to come again, whole or in its parts between dots.
    void putShared(std::string_view text);
    std::size_t share(std::string_view text, int depth = 0);
    void putTexts(const std::vector<std::string>& texts);
    [[nodiscard]] std::uint64_t stepsBackTo(NodeId id) const;
    std::uint64_t sinceLastStart(std::uint64_t start);
    void putValue(const Value& value);
    void commit(fsr::Record record);
    std::size_t commitOnce(fsr::Record record, std::unordered_map<std::string, std::size_t>& seen);
    void flushIfEager();

    Sink sink_;
    bool eager_;
    fsr::Bytes record_;
    fsr::Bytes chunk_;
    std::size_t nodeCount_ = 0;
    std::size_t opCount_ = 0;
    std::size_t flushedOps_ = 0;
    std::vector<std::string> modulePaths_;
    std::size_t schemaCount_ = 0;
    std::uint64_t lastStart_ = 0;
    std::unordered_map<std::string, std::size_t> sites_;
    std::unordered_map<std::string, std::size_t> types_;
    std::deque<std::string> texts_;
    std::unordered_map<std::string_view, std::size_t> textIds_;
};

} // namespace fusescope
