#include "graph/core/fsr_reader.h"

#include "graph/core/builder.h"
#include "graph/core/error.h"
#include "graph/core/escapes.h"
#include "graph/core/fsr_format.h"

#include <algorithm>
#include <bit>
#include <format>

namespace fusescope {
namespace {

using fsr::Record;
using fsr::ValueTag;

/// Takes fields off the front of some bytes, and throws InvalidGraph rather than read past them.
class Cursor {
public:
    explicit Cursor(std::string_view bytes) : rest_(bytes) {}

    [[nodiscard]] bool atEnd() const { return rest_.empty(); }

    std::string_view take(std::uint64_t size) {
        if (size > rest_.size()) {
            throw InvalidGraph("a field runs past the end of its record");
        }
        const std::string_view taken = rest_.substr(0, size);
        rest_.remove_prefix(size);
        return taken;
    }

    unsigned byte() { return static_cast<unsigned char>(take(1).front()); }

    std::uint64_t number() {
        std::uint64_t result = 0;
        for (unsigned shift = 0; shift < 64; shift += 7) {
            const unsigned part = byte();
            result |= std::uint64_t{part & 0x7FU} << shift;
            if (part < 0x80) {
                return result;
            }
        }
        throw InvalidGraph("a number is longer than 64 bits");
    }

    std::int64_t signedNumber() {
        const std::uint64_t folded = number();
        return static_cast<std::int64_t>((folded & 1U) != 0 ? ~(folded >> 1U) : folded >> 1U);
    }

    double real() {
        const std::string_view bytes = take(8);
        return std::bit_cast<double>(fsr::wordAt(bytes, 0) | std::uint64_t{fsr::wordAt(bytes, 4)} << 32U);
    }

    std::string text() { return std::string(take(number())); }

    template <class Enum>
    Enum choice(Enum last) {
        const std::uint64_t value = number();
        if (value > static_cast<std::uint64_t>(last)) {
            throw InvalidGraph(std::format("{} is not a known kind", value));
        }
        return static_cast<Enum>(value);
    }

    template <class IdType>
    IdType id() {
        return IdType(number() - 1);
    }

    /// Every item takes a byte at least, so a count that lies cannot reserve much.
    template <class Read>
    auto list(const Read& read) {
        const std::uint64_t count = number();
        std::vector<decltype(read())> items;
        items.reserve(std::min<std::uint64_t>({count, rest_.size(), 1024}));
        for (std::uint64_t i = 0; i < count; ++i) {
            items.push_back(read());
        }
        return items;
    }

    std::vector<std::string> texts() {
        return list([&] { return text(); });
    }

    Shape sizes() {
        return list([&] { return signedNumber(); });
    }

private:
    std::string_view rest_;
};

/// Feeds records to a GraphBuilder. It skips records that it does not know, and fields after those
/// that it knows. Fields are read inside braces, which C++ evaluates left to right.
class RecordReader {
public:
    void readChunk(std::string_view payload) {
        for (Cursor chunk(payload); !chunk.atEnd();) {
            const auto record = static_cast<Record>(chunk.byte());
            in_ = Cursor(chunk.take(chunk.number()));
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
            failure = Failure{problem, {}};
        }
        if (failure && !failure->node) {
            failure->node = interruptedNode();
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
            builder_.add(TensorType{in_.sizes(), in_.sizes(), in_.text(), in_.text(), in_.text()});
            break;
        case Record::BeginLayer:
            beginLayer();
            break;
        case Record::EndLayer: {
            const NodeId layer = node();
            builder_.endLayer(layer, in_.number());
            std::erase(openLayers_, layer);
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
        case Record::Statistics: {
            const NodeId tensor = node();
            builder_.setStatistics(
                tensor, {in_.real(), in_.real(), in_.real(), in_.real(), in_.number(), in_.number()});
            break;
        }
        case Record::Durations:
            replaceDurations();
            break;
        }
    }

    void replaceDurations() {
        std::uint64_t left = in_.number();
        for (const NodeId id : builder_.partial().ids()) {
            if (left > 0 && !builder_.partial().isTensor(id)) {
                builder_.setDuration(id, in_.number());
                --left;
            }
        }
    }

    void beginLayer() {
        const NodeId parent = node();
        openLayers_.push_back(builder_.beginLayer(parent, {.module = in_.id<ModuleId>(),
                                                           .via = in_.choice(Via::Inferred),
                                                           .training = in_.number() != 0,
                                                           .time = {start()}}));
    }

    void addTensor() {
        const NodeId parent = node();
        Tensor added = tensor();
        added.origin = in_.choice(Origin::Alias);
        added.owner = in_.id<ModuleId>();
        added.name = in_.text();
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
        return openLayers_.empty() ? NodeId() : openLayers_.back();
    }

    GraphBuilder builder_;
    Cursor in_{{}};
    std::vector<NodeId> openLayers_;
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
        throw Error(std::format("{} has format version {}, and this fusescope reads up to version {}.",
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
        RecordReader reader;
        std::size_t offset = 0;
        const Ending ending = forEachChunk(bytes, offset, [&](const Chunk& chunk) {
            if (chunk.type == fsr::recordsChunk) {
                reader.readChunk(chunk.payload);
            }
        });
        std::string problem;
        if (ending == Ending::Damaged) {
            problem = std::format("The file is damaged after byte {}.\n{}", offset, copyAgain);
        } else if (ending == Ending::Cut || !reader.ended()) {
            problem = std::format("The file is cut off after byte {}.\n{}", offset, copyAgain);
        }
        return std::move(reader).finish(problem, facts);
    } catch (const InvalidGraph& invalid) {
        throw Error(std::format("{} is damaged: {}.", fileName, invalid.what()), copyAgain);
    }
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
