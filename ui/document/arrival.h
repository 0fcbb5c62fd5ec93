// What a recording opens with: its first options, and the plan and measurements that it takes over.
#pragma once

#include "graph/api/draft.h"
#include "graph/api/illustrator.h"
#include "graph/api/measured.h"
#include "launch/opening.h"

#include <filesystem>

namespace fusescope {

/// What opening makes in the background.
struct Arrival {
    std::shared_ptr<const Opened> opened;
    PictureOptions options;
    std::shared_ptr<const Draft> draft;
    std::shared_ptr<const Measured> measured;
    std::shared_ptr<Illustrator> illustrator;
    std::shared_ptr<const Picture> picture;
    std::optional<Error> unreadWork;
    std::vector<std::string> misfits;
    /// What a failed pass did not reach of the plan, or training does not allow. It is saved, and the next
    /// recording gets it.
    std::vector<PlanFile::Entry> setAside;
    bool isSearched = false;
    std::filesystem::file_time_type workTime;
};

/// When the file of work beside a recording was last written. The least time if there is none.
std::filesystem::file_time_type workTimeOf(const std::string& recording);

/// Measurements are kept under this, and hold for no other recording.
std::string hashOf(const Opened& opened);

/// The draft's plan and groups, with those that were set aside.
PlanFile workOf(const Graph& recording, const Draft& draft, const std::vector<PlanFile::Entry>& setAside);

/// Takes the plan from the recording that this one replaces, or else from the file beside it. Without one,
/// the picture does not depend on the fusions, and the draft is left without any until they have been
/// searched for.
void bringDraft(Arrival& arrival, std::optional<PlanFile> file, const std::stop_token& stop);

/// `earlier` is the recording of the same source that this one replaces, or null.
PictureOptions firstOptionsFor(const Graph& recording, const Graph* earlier, PictureOptions options);

} // namespace fusescope
