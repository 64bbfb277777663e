#pragma once

#include "dataset/source.h"
#include "label/label_list.h"

namespace vit {

/// The photos to label.
struct Pile {
  /// With real paths, and shuffled, so that the first few stand for all.
  std::vector<Source> photos;
  LabelList::Rows given;  ///< By class folders or a list.
};

/// Of `settings.path`: a folder, an archive or a list.
Pile find_pile(const DataSettings& settings, bool ignores_labels, const Log& log);

}  // namespace vit
