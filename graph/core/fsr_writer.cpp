#include "graph/core/fsr_writer.h"

#include <stdexcept>

namespace fusescope {
namespace {

using fsr::Record;
using fsr::ValueTag;

void appendRecord(fsr::Bytes& bytes, Record record, const fsr::Bytes& fields) {
    bytes.byte(static_cast<std::uint8_t>(record));
    bytes.fields(fields);
}

} // namespace

FsrWriter::FsrWriter(Sink sink, bool eager) : sink_(std::move(sink)), eager_(eager) {
    std::string header(fsr::magic);
    fsr::appendWord(header, fsr::version);
    fsr::appendWord(header, fsr::checksum(header));
    sink_(header);
}

void FsrWriter::fact(std::string_view key, std::string_view value) {
    putText(key);
    putText(value);
    commit(Record::Fact);
}

void FsrWriter::note(std::string_view text) {
    putText(text);
    commit(Record::Note);
}

ModuleId FsrWriter::add(const Module& module) {
    putShared(module.path);
    putShared(module.type);
    commit(Record::Module);
    modulePaths_.push_back(module.path);
    return ModuleId(modulePaths_.size() - 1);
}

SchemaId FsrWriter::add(const Schema& schema) {
    putText(schema.name);
    putText(schema.overload);
    putTexts(schema.arguments);
    commit(Record::Schema);
    return SchemaId(schemaCount_++);
}

SiteId FsrWriter::add(const Site& site) {
    putShared(site.file);
    put(site.line);
    return SiteId(commitOnce(Record::Site, sites_));
}

TypeId FsrWriter::add(const TensorType& type) {
    for (const Shape* sizes : {&type.shape, &type.strides}) {
        put(sizes->size());
        for (const std::int64_t size : *sizes) {
            putSigned(size);
        }
    }
    putShared(type.dtype);
    putShared(type.device);
    putShared(type.layout);
    if (const std::optional<Stored>& stored = type.stored) {
        put(stored->entries);
        put(stored->bytes);
        put(stored->squaredLengths);
    }
    return TypeId(commitOnce(Record::Type, types_));
}

NodeId FsrWriter::beginLayer(NodeId parent, const Layer& layer) {
    putNode(parent);
    putOptional(layer.module);
    put(static_cast<std::uint64_t>(layer.via));
    put(layer.training ? 1 : 0);
    putStart(layer.time.start);
    commit(Record::BeginLayer);
    flushIfEager();
    return NodeId(nodeCount_++);
}

void FsrWriter::endLayer(NodeId layer, std::uint64_t duration) {
    putNode(layer);
    put(duration);
    commit(Record::EndLayer);
    flushIfEager();
}

NodeId FsrWriter::addTensor(NodeId parent, const Tensor& tensor) {
    putNode(parent);
    putTensor(tensor);
    put(static_cast<std::uint64_t>(tensor.origin));
    putOptional(tensor.owner);
    const std::string_view name = tensor.name();
    const std::string_view path = tensor.owner ? modulePaths_.at(tensor.owner.index()) : std::string_view();
    const bool isUnderOwner =
        !path.empty() && name.starts_with(path) && name.substr(path.size()).starts_with('.');
    putShared(name.substr(isUnderOwner ? path.size() + 1 : 0));
    put(isUnderOwner ? 1 : 0);
    commit(Record::Tensor);
    return NodeId(nodeCount_++);
}

NodeId FsrWriter::beginOp(NodeId parent, const Op& op) {
    if (opCount_ >= fsr::mostOps) {
        throw std::length_error("a recording holds at most " + std::to_string(fsr::mostOps) + " ops");
    }
    putNode(parent);
    putOptional(op.schema);
    putOptional(op.site);
    put(static_cast<std::uint64_t>(op.leak));
    put(op.random ? 1 : 0);
    putStart(op.time.start);
    put(op.arguments.size());
    for (const Value& argument : op.arguments) {
        putValue(argument);
    }
    if (op.phase != Phase::Forward) {
        put(static_cast<std::uint64_t>(op.phase));
        putNode(op.forward);
    }
    commit(Record::BeginOp);
    flushIfEager();
    return NodeId(nodeCount_++);
}

NodeId FsrWriter::endOp(NodeId op, Outcome outcome, std::uint64_t duration, std::span<const Tensor> results) {
    putNode(op);
    put(static_cast<std::uint64_t>(outcome));
    put(duration);
    put(results.size());
    for (const Tensor& result : results) {
        putTensor(result);
        put(result.slot);
    }
    commit(Record::EndOp);
    const NodeId first(nodeCount_);
    nodeCount_ += results.size();
    if (++opCount_ - flushedOps_ >= opsPerChunk) {
        flush();
    }
    flushIfEager();
    return first;
}

void FsrWriter::addEdge(const Edge& edge) {
    putNode(edge.from);
    putNode(edge.to);
    put(static_cast<std::uint64_t>(edge.kind));
    commit(Record::Edge);
}

void FsrWriter::mask(NodeId tensor, Causal form) {
    putNode(tensor);
    put(static_cast<std::uint64_t>(form));
    commit(Record::Mask);
}

void FsrWriter::tangents(NodeId op) {
    putNode(op);
    commit(Record::Tangents);
}

void FsrWriter::values(NodeId tensor, const Numbers& numbers) {
    putNode(tensor);
    put(numbers.size());
    for (const double number : numbers) {
        putReal(number);
    }
    commit(Record::Values);
}

void FsrWriter::statistics(NodeId tensor, const Statistics& measured) {
    putNode(tensor);
    for (const double number : {measured.min, measured.max, measured.mean, measured.deviation}) {
        putReal(number);
    }
    put(measured.nans);
    put(measured.infinities);
    put(measured.histogram.size());
    for (const std::uint64_t count : measured.histogram) {
        put(count);
    }
    commit(Record::Statistics);
}

void FsrWriter::sketch(NodeId tensor, const ValueSketch& sketched) {
    putNode(tensor);
    put(sketched.sums.size());
    for (const double sum : sketched.sums) {
        putReal(sum);
    }
    put(sketched.nonFinite);
    commit(Record::Sketch);
}

void FsrWriter::storage(StorageId id, std::uint64_t bytes, bool predatesPass) {
    putOptional(id);
    put(bytes);
    put(predatesPass ? 1 : 0);
    commit(Record::Storage);
}

void FsrWriter::freed(StorageId id, bool beforeLastOp) {
    putOptional(id);
    put(beforeLastOp ? 1 : 0);
    commit(Record::Freed);
}

void FsrWriter::scratch(std::uint64_t bytes) {
    put(bytes);
    commit(Record::Scratch);
}

void FsrWriter::used(StorageId id, Use use, NodeId saver) {
    putOptional(id);
    put(static_cast<std::uint64_t>(use));
    putNode(saver);
    commit(Record::Used);
}

void FsrWriter::gradient(const Gradient& gradient) {
    putShared(gradient.parameter);
    put(gradient.exists ? 1 : 0);
    putReal(gradient.norm);
    commit(Record::Gradient);
}

void FsrWriter::input(const Terminal& terminal) {
    putNode(terminal.tensor);
    putText(terminal.name);
    commit(Record::Input);
    flushIfEager();
}

void FsrWriter::output(const Terminal& terminal) {
    putNode(terminal.tensor);
    putText(terminal.name);
    commit(Record::Output);
}

void FsrWriter::fail(const Failure& failure) {
    putText(failure.message);
    putNode(failure.node);
    commit(Record::Failure);
}

void FsrWriter::end() {
    commit(Record::End);
    flush();
}

void FsrWriter::abandon(std::string message) {
    record_.clear();
    fail({std::move(message), {}});
    end();
}

void FsrWriter::flush() {
    if (!chunk_.view().empty()) {
        sink_(fsr::chunk(fsr::recordsChunk, chunk_.view()));
        chunk_.clear();
    }
    flushedOps_ = opCount_;
}

std::string FsrWriter::closingChunk(std::string_view message) {
    std::string last;
    FsrWriter writer([&](std::string_view bytes) { last = bytes; });
    writer.abandon(std::string(message));
    return last;
}

std::string FsrWriter::durationsChunk(std::span<const std::uint64_t> durations, const std::string& key,
                                      const std::string& value) {
    std::string last;
    FsrWriter writer([&](std::string_view bytes) { last = bytes; });
    writer.fact(key, value);
    writer.put(durations.size());
    for (const std::uint64_t duration : durations) {
        writer.put(duration);
    }
    writer.commit(Record::Durations);
    writer.end();
    return last;
}

std::string FsrWriter::compilationChunk(const fsr::Bytes& fields) {
    fsr::Bytes records;
    appendRecord(records, Record::Compilation, fields);
    appendRecord(records, Record::End, {});
    return fsr::chunk(fsr::recordsChunk, records.view());
}

void FsrWriter::flushIfEager() {
    if (eager_ && opCount_ <= opsPerChunk) {
        flush();
    }
}

void FsrWriter::putSigned(std::int64_t number) {
    const auto doubled = static_cast<std::uint64_t>(number) << 1U;
    put(number < 0 ? ~doubled : doubled);
}

void FsrWriter::putReal(double number) {
    record_.real(number);
}

void FsrWriter::putText(std::string_view text) {
    record_.text(text);
}

void FsrWriter::putShared(std::string_view text) {
    put(text.empty() ? 0 : (2 * share(text.substr(0, fsr::longestText))) + 1);
}

/// Writes the text's record, if it is new, ahead of the record that is being made.
std::size_t FsrWriter::share(std::string_view text, int depth) {
    if (const auto known = textIds_.find(text); known != textIds_.end()) {
        return known->second;
    }
    fsr::Bytes fields;
    if (const std::size_t dot = text.rfind('.'); dot != std::string_view::npos && depth < 8) {
        fields.number((2 * share(text.substr(0, dot), depth + 1)) + 1);
        fields.number((2 * share(text.substr(dot + 1))) + 1);
    } else {
        fields.text(text);
    }
    appendRecord(chunk_, Record::Text, fields);
    const std::size_t id = texts_.size();
    return textIds_[texts_.emplace_back(text)] = id;
}

void FsrWriter::putTexts(const std::vector<std::string>& texts) {
    put(texts.size());
    for (const std::string& text : texts) {
        putText(text);
    }
}

/// Counted back from the next id, because most references are to recent nodes. 0 is none.
void FsrWriter::putNode(NodeId id) {
    put(id ? nodeCount_ - id.index() : 0);
}

template <class Tag>
void FsrWriter::putOptional(Id<Tag> id) {
    put(id ? id.index() + 1 : 0);
}

void FsrWriter::putStart(std::uint64_t start) {
    putSigned(static_cast<std::int64_t>(start - lastStart_));
    lastStart_ = start;
}

void FsrWriter::putValue(const Value& value) {
    const auto tag = [&](ValueTag kind) {
        record_.byte(static_cast<std::uint8_t>(static_cast<unsigned>(kind) |
                                               (value.isDefault ? fsr::valueIsDefault : 0U) |
                                               (value.written ? fsr::valueIsWritten : 0U)));
    };
    if (const NodeId tensor = value.tensor()) {
        tag(ValueTag::Tensor);
        putNode(tensor);
    } else if (const auto* integer = value.as<std::int64_t>()) {
        tag(ValueTag::Integer);
        putSigned(*integer);
    } else if (const auto* items = value.as<Value::List>()) {
        tag(ValueTag::List);
        put(items->size());
        for (const Value& item : *items) {
            putValue(item);
        }
    } else if (const auto* real = value.as<double>()) {
        tag(ValueTag::Real);
        putReal(*real);
    } else if (const auto* flag = value.as<bool>()) {
        tag(*flag ? ValueTag::True : ValueTag::False);
    } else if (const auto* number = value.as<std::complex<double>>()) {
        tag(ValueTag::Complex);
        putReal(number->real());
        putReal(number->imag());
    } else if (const auto* text = value.as<std::string>()) {
        tag(ValueTag::Text);
        putText(*text);
    } else if (const auto* symbol = value.as<Symbol>()) {
        tag(ValueTag::Symbol);
        putShared(symbol->name);
    } else {
        tag(ValueTag::None);
    }
}

void FsrWriter::putTensor(const Tensor& tensor) {
    putOptional(tensor.type);
    putOptional(tensor.storage);
    put(tensor.requiresGrad ? 1 : 0);
}

void FsrWriter::commit(Record record) {
    appendRecord(chunk_, record, record_);
    record_.clear();
}

std::size_t FsrWriter::commitOnce(Record record, std::unordered_map<std::string, std::size_t>& seen) {
    const auto [entry, isNew] = seen.try_emplace(std::string(record_.view()), seen.size());
    if (isNew) {
        commit(record);
    }
    record_.clear();
    return entry->second;
}

} // namespace fusescope
