#include "graph/analysis/findings.h"
#include "graph/analysis/training.h"
#include "graph/core/builder.h"
#include "graph/core/compilation.h"
#include "graph/core/error.h"
#include "graph/core/files.h"
#include "graph/core/fsr_reader.h"
#include "graph/core/fsr_writer.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/export/json.h"
#include "graph/export/plan_file.h"
#include "graph/fusion/plan/search.h"
#include "tests/graph/exercise.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <random>
#include <utility>

using namespace fusescope;
using Catch::Matchers::ContainsSubstring;

namespace {

std::string toJson(const Graph& graph) {
    return writeToString([&](Output& out) { writeJson(out, graph); });
}

/// A chain of ops, each with an argument of every kind.
std::string chainOf(std::size_t ops) {
    std::string bytes;
    FsrWriter writer([&](std::string_view more) { bytes += more; }, true);
    const SchemaId schema = writer.add(Schema{"aten::mul", "Tensor", {"self", "rest"}});
    const Tensor tensor{.type = writer.add(TensorType{{2, raggedSize}, {}, "int64"}),
                        .origin = Origin::Input};
    const NodeId layer = writer.beginLayer({}, {writer.add(Module{"", "Net"})});
    NodeId last = writer.addTensor({}, tensor);
    writer.input({last, "x"});
    for (std::size_t i = 0; i < ops; ++i) {
        const Value::List rest{{},
                               {true},
                               {std::int64_t{-300}},
                               {2.5},
                               {std::complex(1.0, -2.0)},
                               {std::string("größe")},
                               {Symbol{"cpu"}}};
        const NodeId op =
            writer.beginOp(layer, {schema, writer.add(Site{"/a/net.py", 12}), {{last}, {rest}}});
        last = writer.endOp(op, Outcome::Returned, 7, {&tensor, 1});
    }
    writer.endLayer(layer, 99);
    writer.output({last, "output"});
    writer.end();
    return bytes;
}

} // namespace

TEST_CASE("the checksum is the standard CRC-32") {
    CHECK(fsr::checksum("123456789") == 0xCBF43926U);
}

TEST_CASE("what is written is read back") {
    const Graph graph = readRecording(chainOf(3), "x.fsr");
    REQUIRE(graph.ops().size() == 3);
    const NodeId op = graph.ops().back();
    CHECK_FALSE(graph.info().failure);
    CHECK(mention(graph, op) == "mul at net.py:12");
    CHECK(valueText(graph, graph.argument(op, "self")) == "int64 2×?");
    CHECK(valueText(graph, graph.argument(op, "rest")) == "[None, True, -300, 2.5, 1-2j, 'größe', cpu]");
    CHECK(graph.op(op).call == 2);
    CHECK(std::ranges::distance(graph.edges()) == 6);
}

TEST_CASE("the frozen recording of format 1 opens whole") {
    // torchvision's resnet18. Never regenerate this file: it stands for those that users have kept.
    const Graph graph = readRecording(readFile(FUSESCOPE_TESTS "/fixtures/format-1.fsr"), "format-1.fsr");
    const auto count = [&](NodeKind kind) {
        return std::ranges::count(graph.ids(), kind, [&](NodeId id) { return graph.kind(id); });
    };
    CHECK_FALSE(graph.info().failure);
    CHECK(count(NodeKind::Op) == 20 + 20 + 17 + 8 + 4); // Convolutions, norms, ReLUs, adds, the rest.
    CHECK(count(NodeKind::Param) == 20 + (4 * 20) + 2);
    CHECK(count(NodeKind::Layer) == 76);
    CHECK(graph.type(graph.info().outputs.at(0).tensor).shape == Shape{1, 1000});
}

TEST_CASE("a file cut at any byte opens as far as it is whole, and says so") {
    const std::string whole = chainOf(5);
    std::size_t opsSoFar = 0;
    for (std::size_t size = fsr::fileHeaderSize; size < whole.size(); ++size) {
        const Graph graph = readRecording(whole.substr(0, size), "x.fsr");
        REQUIRE(graph.info().failure);
        CHECK_THAT(graph.info().failure->message, ContainsSubstring("cut off"));
        CHECK(graph.ops().size() >= std::exchange(opsSoFar, graph.ops().size()));
    }
    CHECK(opsSoFar == 5);
    CHECK_THROWS_WITH(readRecording(whole.substr(0, 10), "x.fsr"), ContainsSubstring("cut off"));
}

TEST_CASE("a writer that dies loses at most one chunk of ops") {
    const std::string whole = chainOf(3000);
    CHECK(readRecording(whole.substr(0, whole.size() - 1), "x.fsr").ops().size() >=
          3000 - FsrWriter::opsPerChunk);
}

TEST_CASE("any changed byte is noticed") {
    const std::string whole = chainOf(3);
    for (std::size_t at = 0; at < whole.size(); ++at) {
        std::string changed = whole;
        changed[at] = static_cast<char>(changed[at] ^ 0x10);
        if (at < fsr::fileHeaderSize) {
            CHECK_THROWS_AS(readRecording(changed, "x.fsr"), Error);
        } else {
            CHECK(readRecording(changed, "x.fsr").info().failure);
        }
    }
}

TEST_CASE("a newer format is refused with both versions") {
    CHECK_THROWS_WITH(readRecording(testing::fileOf("", 7), "x.fsr"),
                      ContainsSubstring("version 7") && ContainsSubstring("version 2"));
}

TEST_CASE("chunks and records of a later release are skipped") {
    std::string bytes = chainOf(2);
    bytes.insert(fsr::fileHeaderSize,
                 fsr::chunk("NEWS", "anything") + fsr::chunk(fsr::recordsChunk, "\x70\x03xyz"));
    CHECK(toJson(readRecording(bytes, "x.fsr")) == toJson(readRecording(chainOf(2), "x.fsr")));
}

TEST_CASE("the frozen recording of format 2, and the plan of format 1, open whole") {
    // tests/fixtures/README.md lists the pass. Never regenerate these files either.
    const auto graph = std::make_shared<const Graph>(
        readRecording(readFile(FUSESCOPE_TESTS "/fixtures/format-2.fsr"), "format-2.fsr"));
    CHECK_FALSE(graph->info().failure);
    CHECK(graph->ops().size() == 27);
    CHECK(graph->name(graph->argument(graph->ops()[2], "running_var").tensor()) == "stem.2.running_var");
    CHECK(Costs(*graph).total.parameters == ((4 * 3 * 3 * 3) + 4) + (2 * 4) + (2 * ((4 * 4) + 4)));
    CHECK(Axes(*graph).shapeText(*graph, graph->info().outputs.at(0).tensor) == "[batch=2, 4]");

    const PlanFile file = PlanFile::parse(readFile(FUSESCOPE_TESTS "/fixtures/format-1.plan.json"), "plan");
    Fusions fusions = findFusions(graph, allRules());
    setGroups(fusions, graph, file.groupsIn(*graph));
    std::vector<std::string> misfits;
    CHECK(file.planIn(*graph, fusions, misfits).size() == file.entries.size());
    CHECK(fusions.groups.at(0).name == "tail");
    CHECK(misfits.empty());
}

TEST_CASE("the frozen recordings of a compilation and of a training step open whole") {
    const Graph compiled = readRecording(readFile(FUSESCOPE_TESTS "/fixtures/compiled.fsr"), "compiled.fsr");
    const Compilation& facts = *compiled.info().compilation;
    CHECK(facts.graphs.size() == 4);
    CHECK(std::ranges::count(facts.kernels, true, &CompiledKernel::isLibrary) == 3);
    CHECK(compiled.name(facts.breaks.at(0).op.value_or(RecordedId(compiled.ops().front()))) == "aten::gt");

    const Graph step = readRecording(readFile(FUSESCOPE_TESTS "/fixtures/step.fsr"), "step.fsr");
    const TrainingMemory memory(step);
    CHECK(memory.at(0).at(static_cast<std::size_t>(Use::Parameter)) == 4 * ((5 * 8) + (9 * 2)));
    CHECK(memory.saved == 4 * 16 * (4 + 8)); // The input, and the result of tanh.
    CHECK(step.info().gradients.size() == 4);
}

TEST_CASE("nonsense under a right checksum is refused or read, and never crashes") {
    const std::string name = GENERATE("format-2.fsr", "compiled.fsr", "step.fsr");
    const std::string records = testing::recordsOf(readFile(FUSESCOPE_TESTS "/fixtures/" + name));
    int refused = 0;
    int read = 0;
    for (unsigned seed = 0; seed < 600; ++seed) {
        std::mt19937 dice(seed);
        std::string changed = records;
        changed[dice() % changed.size()] = static_cast<char>(seed % 2 == 0 ? dice() : dice() % 4);
        try {
            read += testing::exercise(std::make_shared<const Graph>(
                        readRecording(testing::fileOf(changed, 2), "x.fsr"))) > 0
                        ? 1
                        : 0;
        } catch (const Error&) {
            ++refused;
        }
    }
    CHECK(std::min(refused, read) > 0);
}

TEST_CASE("a file past a limit, or with a length that lies, is refused") {
    const auto refuses = [](const std::string& records, const char* words) {
        CHECK_THROWS_WITH(readRecording(testing::fileOf(records, 2), "x.fsr"), ContainsSubstring(words));
    };
    const auto record = [](fsr::Record type, const std::string& fields) {
        return std::string{static_cast<char>(type), static_cast<char>(fields.size())} + fields;
    };
    refuses(record(fsr::Record::Note, "\xFE\xFF\xFF\xFF\x7F"), "runs past the end");
    refuses(record(fsr::Record::Type, "\xFF\xFF\xFF\xFF\x7F"), "runs past the end");

    std::string doubling = record(fsr::Record::Text, "\x02x"); // Each text is twice the one before.
    for (char text = 1; text < 120; text += 2) {
        doubling += record(fsr::Record::Text, {text, text});
    }
    refuses(doubling, "more than 1000000 bytes in one name");

    std::string ops;
    for (std::size_t op = 0; op <= fsr::mostOps; ++op) {
        ops.append({static_cast<char>(fsr::Record::BeginOp), 0});
    }
    refuses(ops, "more than 10000000 ops");

    std::string nested;
    FsrWriter writer([&](std::string_view more) { nested += more; });
    const ModuleId module = writer.add(Module{"", "Net"});
    for (NodeId layer; !layer || layer.index() < 2002;) {
        layer = writer.beginLayer(layer, {module});
    }
    writer.end();
    refuses(testing::recordsOf(nested), "more than 2000 layers");
}

TEST_CASE("the builder refuses an edge that would close a cycle") {
    GraphBuilder builder;
    const Tensor tensor{.type = builder.add(TensorType{}), .origin = Origin::Input};
    const NodeId first = builder.addTensor({}, tensor);
    const NodeId second = builder.addTensor({}, tensor);
    CHECK_THROWS_AS(builder.addEdge({second, first, EdgeKind::Write}), InvalidGraph);
}

TEST_CASE("text that is not printable UTF-8 is replaced") {
    CHECK(printable("a\x1b[1m\xff\xc0\x80 层\n") == "a\uFFFD[1m\uFFFD\uFFFD 层\n");
}
