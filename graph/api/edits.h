// The changes that a user can make to the choices among a recording's fusions.
#pragma once

#include "graph/api/choices.h"
#include "graph/core/error.h"

namespace fusescope {

/// A change to the choices. It runs in the background, and may throw Error to change nothing.
using Edit = std::function<void(Choices& choices, const std::shared_ptr<const Graph>& recording)>;

/// An edit that was refused because of one op of the recording.
class Obstructed : public Error {
public:
    Obstructed(std::string cause, std::string nextStep, NodeId inTheWay)
        : Error(std::move(cause), std::move(nextStep)), obstacle(inTheWay) {}

    NodeId obstacle;
};

namespace edits {

/// Unticking one takes its smaller steps with it, unless another that stays needs them.
Edit tick(std::vector<std::size_t> candidates, bool ticked);
Edit tickAll(bool ticked);
/// `nodes` are ops and layers.
Edit group(std::vector<NodeId> nodes);
Edit renameGroup(std::size_t candidate, std::string name);
Edit ungroup(std::size_t candidate);
/// Finds the candidates again, and keeps as much of the plan as still fits.
Edit useRules(std::vector<std::string> rules);
/// Takes as much as fits of the choices of an earlier recording, once `pending` have been made to them.
Edit carryOver(std::shared_ptr<const Graph> earlier, Choices theirs, std::vector<Edit> pending,
               std::function<void(const std::string&)> tell);
/// `tell` hears, in the background, of the entries that do not fit.
Edit applyPlanFile(std::string path, std::function<void(const std::string&)> tell);

} // namespace edits

} // namespace fusescope
