#pragma once

#include "base/files.h"
#include "model/architecture.h"
#include "runtime/machine.h"
#include "task/task.h"
#include "vit/classifier.h"
#include "weights/familiarity.h"
#include "weights/quantization.h"

namespace vit {

/// All that an export holds. It has no paths, and no hashes of training images.
struct Deployable {
  const Architecture* model;
  Arrays weights;
  PreprocessSettings preprocess;
  const Task* task;
  Calibration calibration;
  std::optional<Familiarity> familiarity;
  Quantizations int8;
  std::optional<Precision> precision;  ///< Of the weights; nothing for the format's usual one.

  const std::vector<std::string>& classes() const { return task->classes().names; }
};

/// The weights, with a head that gives calibrated outputs, and a number in the data's unit.
Arrays calibrated_weights(const Deployable& deployable);

/// Throws UsageError, with the setting and the formats that can, if `format` cannot express the model.
void export_model(const Deployable& deployable, ExportFormat format, const fs::path& path, const Log& log);

}  // namespace vit
