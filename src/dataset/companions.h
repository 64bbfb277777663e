#pragma once

#include "base/log.h"
#include "dataset/source.h"

namespace vit {

/// Leaves out, with a notice, the masks that come with the photos below `root`: those in a `masks/` beside an
/// `images/`, and `x_mask.png` beside `x.png`.
void leave_out_masks(std::vector<Source>& images, const std::string& root, const Log& log);

/// Throws UsageError if most photos have a PNG of the same name beside them, which could be a mask or a copy.
void refuse_twin_files(const std::vector<Source>& images, const std::string& root);

}  // namespace vit
