// Groups: ops that the user picked, made into one.
#pragma once

#include "graph/fusion/plan/search.h"

namespace fusescope {

/// The group of these nodes, where a layer stands for all the ops inside it. Throws UsageError for an
/// id that is no op or layer, and for a group without ops.
Group groupOf(const Graph& recording, std::span<const NodeId> nodes, std::string name = {});

/// Reads "[NAME=]ID,ID,…".
Group parseGroup(const Graph& recording, std::string_view text);

/// Puts a candidate for each group at the end of the list, in place of any groups there, and the legal
/// ones into the default plan. A group is an alternative to every fusion that wants one of its ops or that it
/// spoils, and needs the groups inside it.
void setGroups(Fusions& fusions, const std::shared_ptr<const Graph>& recording,
               const std::vector<Group>& groups, const MatchListener& listener = {});
/// The positions of the groups' candidates, in the order in which they are applied.
std::vector<std::size_t> groupsInnermostFirst(const Fusions& fusions);
/// The match for the group at this position, in a stage where at most the groups inside it are applied.
Match matchOn(const Stage& stage, const Fusions& fusions, std::size_t candidate);

} // namespace fusescope
