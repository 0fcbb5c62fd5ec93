// Whether one recorded pass stands for every call on inputs of its shapes, as far as its own ops can show.
#pragma once

#include "graph/core/graph.h"
#include "recorder/capture/kept_pass.h"

#include <set>

namespace fusescope {

/// Each text finishes the sentence "The pass …", and names an op with its source line.
struct Generality {
    struct Branch {
        bool taken = false;
        bool isByChance = false; ///< Random numbers have a part in it.
        std::string text;
    };

    /// What no graph of the pass can hold. Empty if there is nothing.
    std::string fault;
    /// What a trace cannot hold, and the graph of torch.export may.
    std::string untraceable;
    /// The ops that return nothing and write nothing, as an assertion does. Each call must still run them.
    std::set<RecordedId> checks;
    /// The pass holds for the calls in which these go the same way,
    std::map<RecordedId, Branch> branches;
    /// and in which these give the same shapes, which torch cannot work out without values.
    std::map<RecordedId, std::string> shapes;
    /// It has a sparse or a nested tensor that may differ from call to call.
    bool hasHiddenSizes = false;
};

Generality generalityOf(const Graph& recording, const KeptPass& kept);

/// Names the first op that draws from a state that an earlier op drew from. Empty if there is none.
std::string repeatedDraw(const Graph& recording, const KeptPass& kept);

} // namespace fusescope
