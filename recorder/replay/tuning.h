// Chooses by timing what lowering cannot know: the layout of images, and which back end runs each shape.
#pragma once

#include "recorder/replay/trial.h"

namespace fusescope {

/// The lowering of a whole pass's trial, with its `slower` filled in and, if `choosesLayout`, its
/// `channelsLast`. With FUSESCOPE_TUNE=0 it times nothing, and takes every offer.
Lowering tuned(const Trial& trial, bool choosesLayout);

} // namespace fusescope
