#pragma once

#include "base/files.h"
#include "model/vit.h"
#include "vit/classifier.h"

namespace vit {

/// All that an export holds. It has no paths, and no hashes of training images.
struct Deployable {
  const Vit* model;
  PreprocessSettings preprocess;
  std::vector<std::string> classes;
  double temperature = 1;
};

/// Throws UsageError, with the setting and the formats that can, if `format` cannot express the model.
void export_model(const Deployable& deployable, ExportFormat format, const fs::path& path);

}  // namespace vit
