#include "graph/core/fsr_writer.h"

#include <stdexcept>
#include <utility>

namespace fusescope {
namespace {

using fsr::Record;
using fsr::ValueTag;

void appendRecord(fsr::Bytes& bytes, Record record, const fsr::Bytes& fields) {
    bytes.byte(static_cast<std::uint8_t>(record));
    bytes.fields(fields);
}

template <class Enum>
std::uint64_t numberOf(Enum value) {
    return static_cast<std::uint64_t>(value);
}

/// 0 is none.
template <class Tag>
std::uint64_t numberOf(Id<Tag> id) {
    return id ? id.index() + 1 : 0;
}

std::uint64_t zigzag(std::int64_t number) {
    const auto doubled = static_cast<std::uint64_t>(number) << 1U;
    return number < 0 ? ~doubled : doubled;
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
            put(zigzag(size));
        }
    }
    putShared(type.dtype);
    putShared(type.device);
    putShared(type.layout);
    if (const std::optional<Stored>& stored = type.stored) {
        put(stored->entries, stored->bytes, stored->squaredLengths);
    }
    return TypeId(commitOnce(Record::Type, types_));
}

NodeId FsrWriter::beginLayer(NodeId parent, const Layer& layer, std::string_view method) {
    put(stepsBackTo(parent), numberOf(layer.module), numberOf(layer.via), layer.training,
        sinceLastStart(layer.time.start));
    if (!method.empty()) {
        putShared(method);
    }
    commit(Record::BeginLayer);
    flushIfEager();
    return NodeId(nodeCount_++);
}

void FsrWriter::endLayer(NodeId layer, std::uint64_t duration) {
    put(stepsBackTo(layer), duration);
    commit(Record::EndLayer);
    flushIfEager();
}

NodeId FsrWriter::addTensor(NodeId parent, const Tensor& tensor) {
    put(stepsBackTo(parent), numberOf(tensor.type), numberOf(tensor.storage), tensor.requiresGrad,
        numberOf(tensor.origin), numberOf(tensor.owner));
    const std::string_view name = tensor.name();
    const std::string_view path = tensor.owner ? modulePaths_.at(tensor.owner.index()) : std::string_view();
    const bool isUnderOwner =
        !path.empty() && name.starts_with(path) && name.substr(path.size()).starts_with('.');
    putShared(name.substr(isUnderOwner ? path.size() + 1 : 0));
    put(isUnderOwner);
    commit(Record::Tensor);
    return NodeId(nodeCount_++);
}

NodeId FsrWriter::beginOp(NodeId parent, const Op& op) {
    if (opCount_ >= fsr::mostOps) {
        throw std::length_error("a recording holds at most " + std::to_string(fsr::mostOps) + " ops");
    }
    put(stepsBackTo(parent), numberOf(op.schema), numberOf(op.site), numberOf(op.leak), op.random,
        sinceLastStart(op.time.start), op.arguments.size());
    for (const Value& argument : op.arguments) {
        putValue(argument);
    }
    if (op.phase != Phase::Forward) {
        put(numberOf(op.phase), stepsBackTo(op.forward));
    }
    commit(Record::BeginOp);
    flushIfEager();
    return NodeId(nodeCount_++);
}

NodeId FsrWriter::endOp(NodeId op, Outcome outcome, std::uint64_t duration, std::span<const Tensor> results) {
    put(stepsBackTo(op), numberOf(outcome), duration, results.size());
    for (const Tensor& result : results) {
        put(numberOf(result.type), numberOf(result.storage), result.requiresGrad, result.slot);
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
    put(stepsBackTo(edge.from), stepsBackTo(edge.to), numberOf(edge.kind));
    commit(Record::Edge);
}

void FsrWriter::mask(NodeId tensor, Causal form) {
    put(stepsBackTo(tensor), numberOf(form));
    commit(Record::Mask);
}

void FsrWriter::standIn(NodeId tensor, std::string_view parameter, bool requiresGrad) {
    put(stepsBackTo(tensor));
    putShared(parameter);
    put(requiresGrad);
    commit(Record::StandIn);
}

void FsrWriter::redistributes(NodeId op) {
    put(stepsBackTo(op));
    commit(Record::Redistributes);
}

void FsrWriter::wroteNan(NodeId op) {
    put(stepsBackTo(op));
    commit(Record::WroteNan);
}

void FsrWriter::tangents(NodeId op) {
    put(stepsBackTo(op));
    commit(Record::Tangents);
}

void FsrWriter::values(NodeId tensor, const Numbers& numbers) {
    put(stepsBackTo(tensor), numbers.size());
    for (const double number : numbers) {
        putReal(number);
    }
    commit(Record::Values);
}

void FsrWriter::statistics(NodeId tensor, const Statistics& measured) {
    put(stepsBackTo(tensor));
    for (const double number : {measured.min, measured.max, measured.mean, measured.deviation}) {
        putReal(number);
    }
    put(measured.nans, measured.infinities, measured.histogram.size());
    for (const std::uint64_t count : measured.histogram) {
        put(count);
    }
    commit(Record::Statistics);
}

void FsrWriter::sketch(NodeId tensor, const ValueSketch& sketched) {
    put(stepsBackTo(tensor), sketched.sums.size());
    for (const double sum : sketched.sums) {
        putReal(sum);
    }
    put(sketched.nonFinite);
    commit(Record::Sketch);
}

void FsrWriter::storage(StorageId id, std::uint64_t bytes, bool predatesPass, bool isMeta) {
    put(numberOf(id), bytes, predatesPass, isMeta);
    commit(Record::Storage);
}

void FsrWriter::resized(StorageId id, std::uint64_t bytes, bool beforeLastOp) {
    put(numberOf(id), bytes, beforeLastOp);
    commit(Record::Resized);
}

void FsrWriter::freed(StorageId id, bool beforeLastOp) {
    put(numberOf(id), beforeLastOp);
    commit(Record::Freed);
}

void FsrWriter::scratch(std::uint64_t bytes) {
    put(bytes);
    commit(Record::Scratch);
}

void FsrWriter::used(StorageId id, Use use, NodeId saver) {
    put(numberOf(id), numberOf(use), stepsBackTo(saver));
    commit(Record::Used);
}

void FsrWriter::gradient(const Gradient& gradient) {
    putShared(gradient.parameter);
    put(gradient.exists);
    putReal(gradient.norm);
    commit(Record::Gradient);
}

void FsrWriter::input(const Terminal& terminal) {
    put(stepsBackTo(terminal.tensor));
    putText(terminal.name);
    commit(Record::Input);
    flushIfEager();
}

void FsrWriter::output(const Terminal& terminal) {
    put(stepsBackTo(terminal.tensor));
    putText(terminal.name);
    commit(Record::Output);
}

void FsrWriter::fail(const Failure& failure) {
    putText(failure.message);
    put(stepsBackTo(failure.node));
    commit(Record::Failure);
}

void FsrWriter::end() {
    commit(Record::End);
    flush();
    sink_ = [](std::string_view) {};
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

std::string FsrWriter::factChunk(const std::string& key, const std::string& value) {
    std::string last;
    FsrWriter writer([&](std::string_view bytes) { last = bytes; });
    writer.fact(key, value);
    writer.end();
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
    if (isEager()) {
        flush();
    }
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

/// Most references are to recent nodes. 0 is none.
std::uint64_t FsrWriter::stepsBackTo(NodeId id) const {
    return id ? nodeCount_ - id.index() : 0;
}

std::uint64_t FsrWriter::sinceLastStart(std::uint64_t start) {
    return zigzag(static_cast<std::int64_t>(start - std::exchange(lastStart_, start)));
}

void FsrWriter::putValue(const Value& value) {
    const auto tag = [&](ValueTag kind) {
        record_.byte(static_cast<std::uint8_t>(static_cast<unsigned>(kind) |
                                               (value.isDefault ? fsr::valueIsDefault : 0U) |
                                               (value.written ? fsr::valueIsWritten : 0U)));
    };
    if (const NodeId tensor = value.tensor()) {
        tag(ValueTag::Tensor);
        put(stepsBackTo(tensor));
    } else if (const auto* integer = value.as<std::int64_t>()) {
        tag(ValueTag::Integer);
        put(zigzag(*integer));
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
