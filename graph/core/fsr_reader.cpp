#include "graph/core/fsr_reader.h"

#include "graph/core/error.h"
#include "graph/core/escapes.h"
#include "graph/core/files.h"
#include "graph/core/fsr_compilation.h"
#include "graph/core/fsr_fields.h"

#include <algorithm>
#include <fmt/format.h>
#include <set>

namespace fusescope {
namespace {

using fsr::Cursor;
using fsr::Record;
using fsr::ValueTag;

/// Feeds records to a GraphBuilder. It skips records that it does not know, and fields after those
/// that it knows. Fields are read inside braces, which C++ evaluates left to right.
class RecordReader {
public:
    RecordReader(std::uint32_t version, std::size_t fileSize, const GraphBuilder::Counts& counts)
        : in_(version) {
        in_.allowFor(fileSize);
        builder_.reserve(counts);
    }

    void readChunk(std::string_view payload) {
        for (Cursor chunk(payload); !chunk.atEnd();) {
            const auto record = static_cast<Record>(chunk.byte());
            in_.begin(chunk.take(chunk.number()));
            read(record);
        }
    }

    [[nodiscard]] bool ended() const { return ended_; }

    /// `problem` says why the file stops early, if it does.
    Graph finish(const std::string& problem, std::map<std::string, std::string> facts) && {
        facts.merge(builder_.info().facts);
        builder_.info().facts = std::move(facts);
        std::optional<Failure>& failure = builder_.info().failure;
        if (!failure && !problem.empty()) {
            failure = Failure{problem, {}, true};
        }
        if (failure && !failure->node) {
            failure->node = interruptedNode();
        }
        if (durations_) {
            replaceDurations(*durations_);
        }
        if (!lifetimes_.storages.empty()) {
            builder_.info().lifetimes = std::make_shared<const Lifetimes>(std::move(lifetimes_));
        }
        linkEscapes(builder_);
        return std::move(builder_).finish();
    }

private:
    void read(Record record) {
        PassInfo& info = builder_.info();
        switch (record) {
        case Record::Fact: {
            std::string key = in_.text();
            info.facts[std::move(key)] = in_.text();
            break;
        }
        case Record::Note:
            info.notes.push_back(in_.text());
            break;
        case Record::Module:
            builder_.add(Module{in_.text(), in_.text()});
            break;
        case Record::Schema:
            builder_.add(Schema{in_.text(), in_.text(), in_.texts()});
            break;
        case Record::Site:
            builder_.add(Site{in_.text(), static_cast<std::uint32_t>(in_.number())});
            break;
        case Record::Type:
            builder_.add(TensorType{in_.sizes(), in_.sizes(), in_.text(), in_.text(), in_.text(),
                                    in_.atEnd()
                                        ? std::nullopt
                                        : std::optional(Stored{in_.number(), in_.number(), in_.number()})});
            break;
        case Record::Tangents:
            builder_.setTangents(node());
            break;
        case Record::StandIn: {
            const NodeId tensor = node();
            std::string parameter = in_.text();
            builder_.setStandIn(tensor, std::move(parameter), in_.number() != 0);
            break;
        }
        case Record::Redistributes:
            builder_.setRedistributes(node());
            break;
        case Record::WroteNan:
            builder_.setWroteNan(node());
            break;
        case Record::BeginLayer:
            beginLayer();
            break;
        case Record::EndLayer: {
            const NodeId layer = node();
            builder_.endLayer(layer, in_.number());
            openLayers_.erase(layer);
            break;
        }
        case Record::Tensor:
            addTensor();
            break;
        case Record::BeginOp:
            beginOp();
            break;
        case Record::EndOp:
            endOp();
            break;
        case Record::Edge:
            builder_.addEdge({node(), node(), in_.choice(EdgeKind::Escape)});
            break;
        case Record::Input:
            info.inputs.push_back({node(), in_.text()});
            break;
        case Record::Output:
            info.outputs.push_back({node(), in_.text()});
            break;
        case Record::Failure:
            info.failure = Failure{in_.text(), node()};
            break;
        case Record::End:
            ended_ = true;
            break;
        case Record::Values: {
            const NodeId tensor = node();
            builder_.setValues(tensor, in_.list([&] { return in_.real(); }));
            break;
        }
        case Record::Mask: {
            const NodeId tensor = node();
            builder_.setCausal(tensor, in_.choice(Causal::Additive));
            break;
        }
        case Record::Statistics:
            readStatistics();
            break;
        case Record::Sketch: {
            const NodeId tensor = node();
            builder_.setSketch(tensor,
                               {in_.list([&] { return in_.real(); }, ValueSketch::size), in_.number()});
            break;
        }
        case Record::Compilation:
            info.compilation = std::make_shared<const Compilation>(readCompilation(in_, builder_.partial()));
            break;
        case Record::Gradient:
            info.gradients.push_back({in_.text(), in_.number() != 0, in_.real()});
            break;
        case Record::Scratch:
            lifetimes_.scratch.emplace_back(lastPosition(), in_.number());
            break;
        case Record::Storage:
        case Record::Resized:
        case Record::Freed:
        case Record::Used:
            readLifetime(record);
            break;
        case Record::Durations:
            durations_ = static_cast<const Cursor&>(in_);
            break;
        case Record::Text:
            in_.share();
            break;
        }
    }

    void readStatistics() {
        constexpr std::size_t mostBins = 64;
        const NodeId tensor = node();
        Statistics read{in_.real(), in_.real(), in_.real(), in_.real(), in_.number(), in_.number()};
        if (!in_.atEnd()) {
            read.histogram = in_.list([&] { return in_.number(); }, mostBins);
        }
        builder_.setStatistics(tensor, read);
    }

    [[nodiscard]] std::uint32_t lastPosition() const {
        return static_cast<std::uint32_t>(std::max<std::size_t>(builder_.partial().ops().size(), 1) - 1);
    }

    void readSize(Lifetime& life, std::vector<StorageSize>& sizes) {
        if (sizes.empty()) {
            sizes.push_back({life.begin, life.bytes});
        }
        const std::uint64_t bytes = in_.number();
        sizes.push_back({lastPosition() + (in_.number() != 0 ? 0 : 1), bytes});
        life.bytes = std::max(life.bytes, bytes);
    }

    /// Storages are told in the order of their ids.
    void readLifetime(Record record) {
        std::vector<Lifetime>& storages = lifetimes_.storages;
        const std::size_t index = in_.id<StorageId>().index();
        if (record == Record::Storage && index == storages.size()) {
            Lifetime life{in_.number(), in_.number() != 0, !in_.atEnd() && in_.number() != 0};
            life.begin = life.predatesPass ? 0 : lastPosition();
            storages.push_back(life);
        } else if (index >= storages.size()) {
            throw InvalidGraph("a record refers to a storage that is not there");
        } else if (record == Record::Storage) { // It has grown, and the file does not say exactly when.
            storages[index].bytes = std::max(storages[index].bytes, in_.number());
        } else if (record == Record::Resized) {
            readSize(storages[index], lifetimes_.sizes[index]);
        } else if (record == Record::Freed) {
            storages[index].end = lastPosition() + (in_.number() != 0 ? 0 : 1);
        } else {
            storages[index].use = in_.choice(Use::Saved);
            if (storages[index].saver = node();
                storages[index].saver && !builder_.partial().isOp(storages[index].saver)) {
                throw InvalidGraph("a storage is saved by something that is no op");
            }
        }
    }

    void replaceDurations(Cursor durations) {
        std::uint64_t left = durations.number();
        for (const NodeId id : builder_.partial().ids()) {
            if (left > 0 && !builder_.partial().isTensor(id)) {
                builder_.setDuration(id, durations.number());
                --left;
            }
        }
    }

    void beginLayer() {
        const NodeId parent = node();
        Layer layer{.module = in_.id<ModuleId>(),
                    .via = in_.choice(Via::Inferred),
                    .training = in_.number() != 0,
                    .time = {start()}};
        if (!in_.atEnd()) {
            auto& [name, method] = *methods_.try_emplace(in_.text()).first;
            layer.method = method = method ? method : builder_.addMethod(name);
        }
        openLayers_.insert(builder_.beginLayer(parent, layer));
    }

    void addTensor() {
        const NodeId parent = node();
        Tensor added = tensor();
        added.origin = in_.choice(Origin::Alias);
        added.owner = in_.id<ModuleId>();
        added.rename(in_.text());
        if (const auto& modules = builder_.partial().modules();
            !in_.atEnd() && in_.number() == 1 && added.owner.index() < modules.size()) {
            added.rename(in_.joined(modules[added.owner.index()].path, added.name()));
        }
        builder_.addTensor(parent, std::move(added));
    }

    void beginOp() {
        const NodeId parent = node();
        Op op{.schema = in_.id<SchemaId>(),
              .site = in_.id<SiteId>(),
              .leak = in_.choice(Leak::Memory),
              .random = in_.number() != 0,
              .time = {start()}};
        op.arguments = in_.list([&] { return value(0); });
        if (!in_.atEnd()) {
            op.phase = in_.choice(Phase::Optimizer);
            op.forward = node();
        }
        builder_.beginOp(parent, std::move(op));
    }

    void endOp() {
        const NodeId op = node();
        const Outcome outcome = in_.choice(Outcome::Threw);
        const std::uint64_t duration = in_.number();
        builder_.endOp(op, outcome, duration, in_.list([&] {
            Tensor result = tensor();
            result.slot = static_cast<std::uint32_t>(in_.number());
            return result;
        }));
    }

    NodeId node() {
        const std::uint64_t back = in_.number();
        if (back > builder_.partial().size()) {
            throw InvalidGraph("a record refers to a node before the first");
        }
        return back == 0 ? NodeId() : NodeId(builder_.partial().size() - back);
    }

    std::uint64_t start() { return lastStart_ += static_cast<std::uint64_t>(in_.signedNumber()); }

    Tensor tensor() {
        return {.type = in_.id<TypeId>(), .storage = in_.id<StorageId>(), .requiresGrad = in_.number() != 0};
    }

    Value value(int nesting) {
        const unsigned head = in_.byte();
        return {data(static_cast<ValueTag>(head & fsr::valueTagMask), nesting),
                (head & fsr::valueIsDefault) != 0, (head & fsr::valueIsWritten) != 0};
    }

    Value::Data data(ValueTag tag, int nesting) {
        switch (tag) {
        case ValueTag::None:
            return {};
        case ValueTag::False:
        case ValueTag::True:
            return tag == ValueTag::True;
        case ValueTag::Integer:
            return in_.signedNumber();
        case ValueTag::Real:
            return in_.real();
        case ValueTag::Complex:
            return std::complex<double>{in_.real(), in_.real()};
        case ValueTag::Text:
            return in_.text();
        case ValueTag::Symbol:
            return Symbol{in_.text()};
        case ValueTag::Tensor:
            return node();
        case ValueTag::List:
            if (nesting < fsr::maxListNesting) {
                return in_.list([&] { return value(nesting + 1); });
            }
            break;
        }
        throw InvalidGraph("an argument is of no known kind, or nested too deeply");
    }

    /// Where the pass was when the file stops.
    [[nodiscard]] NodeId interruptedNode() const {
        const Graph& graph = builder_.partial();
        if (!graph.ops().empty() && graph.op(graph.ops().back()).outcome == Outcome::Unfinished) {
            return graph.ops().back();
        }
        return openLayers_.empty() ? NodeId() : *openLayers_.rbegin();
    }

    GraphBuilder builder_;
    fsr::Fields in_;
    std::optional<Cursor> durations_; ///< The latest, which replace those of the first pass.
    Lifetimes lifetimes_;
    std::set<NodeId> openLayers_;
    std::map<std::string, MethodId> methods_;
    std::uint64_t lastStart_ = 0;
    bool ended_ = false;
};

struct Chunk {
    std::string_view type;
    std::string_view payload;
};

enum class Ending : std::uint8_t { Whole, Cut, Damaged };

/// Visits the chunks up to the first that is not whole. `offset` ends up just after the last good one.
template <class Visit>
Ending forEachChunk(std::string_view bytes, std::size_t& offset, const Visit& visit) {
    offset = std::min(bytes.size(), fsr::fileHeaderSize);
    while (offset < bytes.size()) {
        const std::string_view rest = bytes.substr(offset);
        if (rest.size() < fsr::chunkHeaderSize || fsr::wordAt(rest, 8) > rest.size() - fsr::chunkHeaderSize) {
            return Ending::Cut;
        }
        const std::string_view whole = rest.substr(0, fsr::chunkHeaderSize + fsr::wordAt(rest, 8));
        if (fsr::checksum(whole.substr(4)) != fsr::wordAt(whole, 0)) {
            return Ending::Damaged;
        }
        visit(Chunk{whole.substr(4, 4), whole.substr(fsr::chunkHeaderSize)});
        offset += whole.size();
    }
    return Ending::Whole;
}

constexpr const char* copyAgain = "Copy the file again, or record the model again.";

Error pastLimit(const std::string& fileName, const fsr::TooLarge& excess) {
    return {fmt::format("{} is past a limit: it holds {}.", fileName, excess.what()),
            "Record a part of the model, or a shorter run of it."};
}

/// How many nodes the records make, at most. This is known before any of it takes memory.
GraphBuilder::Counts countNodes(std::string_view bytes, const std::vector<std::string_view>& payloads) {
    if (bytes.size() > fsr::largestFile) {
        throw fsr::TooLarge(fsr::largestFile, "bytes");
    }
    std::size_t records = 0;
    GraphBuilder::Counts counts;
    for (const std::string_view payload : payloads) {
        for (Cursor chunk(payload); !chunk.atEnd();) {
            const auto record = static_cast<Record>(chunk.byte());
            Cursor fields(chunk.take(chunk.number()));
            if (record == Record::BeginOp && ++counts.ops > fsr::mostOps) {
                throw fsr::TooLarge(fsr::mostOps, "ops");
            }
            if (++records > fsr::mostRecords) {
                throw fsr::TooLarge(fsr::mostRecords, "records");
            }
            counts.layers += record == Record::BeginLayer ? 1 : 0;
            counts.tensors += record == Record::Tensor ? 1 : 0;
            if (record == Record::EndOp) {
                const std::array head{fields.number(), fields.number(), fields.number(), fields.number()};
                fields.require(head.back()); // The count of its results.
                counts.tensors += head.back();
            }
        }
    }
    return counts;
}

void checkHeader(std::string_view bytes, const std::string& fileName) {
    if (!looksLikeRecording(bytes)) {
        throw Error(fileName + " is not a fusescope recording.",
                    "Make one with: fusescope record MODEL -o OUT.fsr");
    }
    if (bytes.size() < fsr::fileHeaderSize) {
        throw Error(fileName + " is cut off inside its header, and holds nothing.", copyAgain);
    }
    if (fsr::checksum(bytes.substr(0, 12)) != fsr::wordAt(bytes, 12)) {
        throw Error(fileName + " is damaged: its header fails its checksum.", copyAgain);
    }
    if (const std::uint32_t version = fsr::wordAt(bytes, fsr::magic.size()); version > fsr::version) {
        throw Error(fmt::format("{} has format version {}, and this fusescope reads up to version {}.",
                                fileName, version, fsr::version),
                    "Update fusescope, or record the model again with this one.");
    }
}

} // namespace

bool looksLikeRecording(std::string_view start) {
    return !start.empty() && fsr::magic.starts_with(start.substr(0, fsr::magic.size()));
}

Graph readRecording(std::string_view bytes, const std::string& fileName,
                    const std::map<std::string, std::string>& facts) {
    checkHeader(bytes, fileName);
    try {
        std::vector<std::string_view> payloads;
        std::size_t offset = 0;
        const Ending ending = forEachChunk(bytes, offset, [&](const Chunk& chunk) {
            if (chunk.type == fsr::recordsChunk) {
                payloads.push_back(chunk.payload);
            }
        });
        RecordReader reader(fsr::wordAt(bytes, fsr::magic.size()), bytes.size(), countNodes(bytes, payloads));
        for (const std::string_view payload : payloads) {
            reader.readChunk(payload);
        }
        std::string problem;
        if (ending == Ending::Damaged) {
            problem = fmt::format("The file is damaged after byte {}.\n{}", offset, copyAgain);
        } else if (ending == Ending::Cut || !reader.ended()) {
            problem = fmt::format("The file is cut off after byte {}.\n{}", offset, copyAgain);
        }
        return std::move(reader).finish(problem, facts);
    } catch (const InvalidGraph& invalid) {
        throw Error(fmt::format("{} is damaged: {}.", fileName, invalid.what()), copyAgain);
    } catch (const fsr::TooLarge& excess) {
        throw pastLimit(fileName, excess);
    }
}

std::string readRecordingFile(const std::filesystem::path& path) {
    std::error_code problem;
    if (const std::uintmax_t size = std::filesystem::file_size(path, problem);
        !problem && size > fsr::largestFile) {
        throw pastLimit(path.string(), fsr::TooLarge(fsr::largestFile, "bytes"));
    }
    return readFile(path, fsr::largestFile + 1);
}

RecordingExtent measureRecording(std::string_view bytes) {
    RecordingExtent extent;
    std::string_view last;
    forEachChunk(bytes, extent.wholeSize,
                 [&](const Chunk& chunk) { last = chunk.type == fsr::recordsChunk ? chunk.payload : last; });
    for (Cursor records(last); !records.atEnd(); records.take(records.number())) {
        extent.ended = static_cast<Record>(records.byte()) == Record::End;
    }
    return extent;
}

} // namespace fusescope
