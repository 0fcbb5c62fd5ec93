#include "graph/analysis/abridgement.h"

#include "graph/core/builder.h"

#include <algorithm>
#include <unordered_map>

namespace fusescope {
namespace {

using Cut = Abridgement::Cut;

class Abridger {
public:
    Abridger(const Graph& recording, const std::vector<Cut>& cuts)
        : recording_(recording), cuts_(cuts), builder_(GraphBuilder::withTablesOf(recording)) {}

    Graph run() && {
        std::size_t next = 0;
        for (const Cut& cut : cuts_) {
            for (; next < cut.seam() + cut.offset; ++next) {
                copy(NodeId(next));
            }
            next += cut.gap();
            joinStorages(cut, next);
        }
        for (; next < recording_.size(); ++next) {
            copy(NodeId(next));
        }
        PassInfo& info = builder_.info();
        info.facts = recording_.info().facts;
        info.inputs = recording_.info().inputs;
        info.outputs = recording_.info().outputs;
        for (auto* terminals : {&info.inputs, &info.outputs}) {
            std::ranges::for_each(*terminals,
                                  [&](Terminal& terminal) { terminal.tensor = moved(terminal.tensor); });
        }
        return std::move(builder_).finish();
    }

private:
    /// A node that is left out is one of the last such, and the one before the seam takes its place.
    [[nodiscard]] NodeId moved(NodeId id) const {
        const auto after = std::ranges::upper_bound(cuts_, id.index(), {},
                                                    [](const Cut& cut) { return cut.seam() + cut.offset; });
        return id && after != cuts_.begin() ? NodeId(id.index() - after[-1].offset - after[-1].gap()) : id;
    }

    /// Likewise for the memory that the nodes from `resumption` on share with those that are left out.
    void joinStorages(const Cut& cut, std::size_t resumption) {
        for (std::size_t index = resumption - (Stretch::reach * cut.period); index < resumption; ++index) {
            if (const NodeId id(index); recording_.isTensor(id)) {
                storages_[recording_.tensor(id).storage] =
                    recording_.tensor(NodeId(index - cut.gap())).storage;
            }
        }
    }

    [[nodiscard]] Tensor relocated(NodeId id) const {
        Tensor tensor = recording_.tensor(id);
        if (const auto joined = storages_.find(tensor.storage); joined != storages_.end()) {
            tensor.storage = joined->second;
        }
        return tensor;
    }

    void copy(NodeId id) {
        // A parameter's layer may come later, and the builder puts it back there.
        const NodeId parent = recording_.parent(id) < id ? moved(recording_.parent(id)) : NodeId();
        if (recording_.isLayer(id)) {
            builder_.beginLayer(parent, recording_.layer(id));
        } else if (recording_.isOp(id)) {
            Op op = recording_.op(id);
            renumberTensors(op.arguments, [&](NodeId tensor) { return moved(tensor); });
            builder_.beginOp(parent, std::move(op));
            if (recording_.op(id).resultCount == 0) {
                end(id);
            }
        } else if (const NodeId producer = recording_.tensor(id).producer; !producer) {
            builder_.addTensor(parent, relocated(id));
        } else if (id == recording_.op(producer).firstResult) {
            end(producer);
        }
        for (const Edge& edge : recording_.edgesInto(id)) {
            if (edge.kind != EdgeKind::Data) {
                builder_.addEdge({moved(edge.from), moved(id), edge.kind});
            }
        }
    }

    void end(NodeId op) {
        std::vector<Tensor> results;
        std::ranges::transform(recording_.results(op), std::back_inserter(results),
                               [&](NodeId result) { return relocated(result); });
        builder_.endOp(moved(op), recording_.op(op).outcome, recording_.op(op).time.duration,
                       std::move(results));
    }

    const Graph& recording_;
    const std::vector<Cut>& cuts_;
    GraphBuilder builder_;
    std::unordered_map<StorageId, StorageId> storages_;
};

} // namespace

std::optional<Abridgement> Abridgement::of(const Graph& recording, std::size_t fewestOmitted) {
    if (recording.size() < fewestOmitted || recording.isTrainingStep()) {
        return std::nullopt;
    }
    std::vector<Cut> cuts;
    std::size_t omitted = 0;
    for (const Stretch& stretch : stretchesOf(recording, 2 * keptCopies)) {
        cuts.push_back({stretch.first - omitted, stretch.period, stretch.count - keptCopies, omitted});
        omitted += cuts.back().gap();
    }
    if (cuts.empty() || omitted < std::max(fewestOmitted, recording.size() / 2)) {
        return std::nullopt;
    }
    auto graph = std::make_shared<const Graph>(Abridger(recording, cuts).run());
    return Abridgement{std::move(graph), std::move(cuts)};
}

const Cut* Abridgement::cutAround(NodeId id) const {
    const auto after = std::ranges::upper_bound(cuts, id.index(), {}, &Cut::first);
    return after != cuts.begin() && after[-1].copyOf(id) < keptCopies ? &after[-1] : nullptr;
}

RecordedId Abridgement::inRecording(NodeId id) const {
    const auto after = std::ranges::upper_bound(cuts, id.index(), {}, &Cut::seam);
    return RecordedId(id && after != cuts.begin() ? NodeId(id.index() + after[-1].offset + after[-1].gap())
                                                  : id);
}

} // namespace fusescope
