// The layers and ops of the HTML export. resources/page/types.d.ts describes them.
#pragma once

#include "graph/export/notes.h"
#include "graph/export/outline.h"
#include "graph/export/shelved.h"

namespace fusescope {

class HtmlItems {
public:
    HtmlItems(const Graph& graph, const Outline& outline, const Findings& findings, bool withSource)
        : graph_(graph), outline_(outline), findings_(findings), withSource_(withSource) {}

    /// Each note goes with the item of its node.
    void addChanges(const std::vector<Note>& notes);

    json::Json itemAt(std::size_t place);

    /// Code goes into `codes`.
    json::Json jsonOf(const Sections& sections);

    Shelved codes;
    Shelved kinds; ///< All that identical items have in common.
    Shelved sites;

private:
    json::Json kindOfPass() const;
    json::Json kindOfLayer(NodeId layer) const;
    json::Json kindOfOp(NodeId op);

    const Graph& graph_;
    const Outline& outline_;
    const Findings& findings_;
    bool withSource_;
    std::map<NodeId, std::vector<Note>> changes_;
    std::map<const Site*, std::size_t> siteIndices_;
};

} // namespace fusescope
