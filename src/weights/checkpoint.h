#pragma once

#include "config/calibration.h"
#include "config/classes.h"
#include "config/config.h"
#include "weights/familiarity.h"
#include "weights/quantization.h"
#include "weights/tensor_file.h"

namespace vit {

constexpr int64_t kFormatVersion = 2;
constexpr auto kWeightsPrefix = "state_dict/";

/// A model with all that is needed to use it, from whatever kind of file it came.
struct Checkpoint {
  Config config;
  Classes classes;          ///< None for a backbone without a head.
  Arrays weights;           ///< By timm's names. Those of a compact file may be int8 levels.
  SizeOrAuto trained_size;  ///< The input that their positions are for; `auto` for any square.
  Calibration calibration;
  std::optional<Familiarity> familiarity;
  Quantizations int8;                      ///< Calibrated on some of its training images; empty if it never was.
  std::vector<uint64_t> training_images;   ///< Their hashes, sorted.
  std::vector<uint64_t> ancestors_images;  ///< Likewise, of the runs that it was trained further from.
  std::string unusable_head;               ///< What its head is for, if no task has such a head.
  Json summary;                            ///< How the run ended; in final.pt only.
  TensorFile resume;                       ///< The state of training; in periodic checkpoints only.

  TaskKind task() const { return config.settings.data.task.value_or(TaskKind::multiclass); }
};

Array array_of_hashes(const std::vector<uint64_t>& hashes);
/// Empty if there is no such tensor.
std::vector<uint64_t> hashes_in(const Arrays& tensors, const std::string& name);

/// Of the fields that `values` has; the others keep their defaults.
Calibration calibration_in(const Json& values);

/// What goes into the file.
TensorFile file_of(Checkpoint checkpoint);

bool is_own_checkpoint(const TensorFile& file);
Checkpoint checkpoint_of(const TensorFile& file);
Checkpoint load_checkpoint(const fs::path& path);

}  // namespace vit
