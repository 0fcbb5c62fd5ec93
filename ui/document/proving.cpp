#include "ui/document/proving.h"

#include "graph/core/files.h"
#include "graph/export/fusion_json.h"
#include "graph/fusion/plan/groups.h"

#include <QJsonArray>

namespace fusescope {
namespace {

QJsonObject proofRequest(const Fusions& fusions, const Plan& plan, const ProofOptions& options) {
    QJsonArray rules;
    for (const Rule& rule : allRules()) {
        if (const std::string name(rule.name); std::ranges::count(fusions.rules, name) == 0) {
            rules.append(QString::fromStdString("-" + name));
        }
    }
    QJsonArray groups;
    for (const Group& group : fusions.groups) {
        QJsonArray ops;
        std::ranges::for_each(group.ops, [&](NodeId op) { ops.append(static_cast<qint64>(op.index())); });
        groups.append(QJsonArray{QString::fromStdString(group.name), ops});
    }
    QJsonArray chosen;
    std::ranges::for_each(plan,
                          [&](CandidateKey key) { chosen.append(QString::fromStdString(keyText(key))); });
    return {{"rules", rules},
            {"groups", groups},
            {"plan", chosen},
            {"time", options.times || options.onlyFaster},
            {"only_faster", options.onlyFaster},
            {"save", !options.save.empty()}};
}

void copyFile(const std::filesystem::path& from, const std::string& to) {
    constexpr std::size_t piece = 1U << 24U;
    writeFileWith(to, [&](Output& out) {
        for (std::size_t offset = 0; offset < std::filesystem::file_size(from); offset += piece) {
            out += readFile(from, piece, offset);
        }
    });
}

} // namespace

Request modelBehind(const Opened& opened) {
    if (opened.failure) {
        throw Error("The recording is partial, so there is no result to verify against.",
                    "Fix the model, and record it again.");
    }
    if (opened.wasRecordedNow()) {
        return opened.request;
    }
    std::optional<Request> stored = restoredRequest(opened.graph->fact(requestFact));
    if (!stored) {
        throw Error(opened.source.title + " was recorded from inside a program, so it names no model to run.",
                    "Name the model itself, or call fusescope.fuse(model, args) in that program.");
    }
    stored->python = opened.request.python; // Never a program that a file names.
    stored->timeout = opened.request.timeout;
    stored->trust = true;
    return *stored;
}

Proof proveInWorker(const Opened& opened, const Request& model, const Fusions& fusions, const Plan& plan,
                    const ProofOptions& options, const Progress& progress) {
    if (!options.save.empty()) {
        requireWritable(options.save);
        requireGeneral(*opened.graph);
    }
    const Source source = identify(model.source);
    if (source.kind == Source::Kind::Recording) {
        throw Error(model.source + " is a recording, and no model.", "Name the model itself.");
    }
    Workshop workshop(source, model, progress);
    writeFile(workshop.file("expected.fsr"), opened.bytes);
    if (const Error death = workshop.run({{"proof", proofRequest(fusions, plan, options)}});
        !workshop.has("proof.json")) {
        throw Error(death);
    }
    const Proof proof = readProof(readFile(workshop.file("proof.json")));
    if (workshop.has("program.pt")) {
        if (const Error death = workshop.run({{"kind", "program"}}); !workshop.has("fused.pt2")) {
            throw Error(death);
        }
    }
    if (workshop.has("fused.pt2")) {
        copyFile(workshop.file("fused.pt2"), options.save);
    }
    return proof;
}

} // namespace fusescope
