#pragma once

#include "config/classes.h"
#include "config/config.h"
#include "weights/tensor_file.h"

namespace vit {

constexpr int64_t kFormatVersion = 1;

/// A model with all that is needed to use it, from whatever kind of file it came.
struct Checkpoint {
  Config config;
  Classes classes;  ///< None for a backbone without a head.
  Arrays weights;   ///< By timm's names.
  Calibration calibration;
  std::vector<uint64_t> training_images;  ///< Their hashes, sorted.
  Json summary;                           ///< How the run ended; in final.pt only.
  TensorFile resume;                      ///< The state of training; in periodic checkpoints only.
};

/// What goes into the file.
TensorFile file_of(Checkpoint checkpoint);

bool is_own_checkpoint(const TensorFile& file);
Checkpoint checkpoint_of(const TensorFile& file);
Checkpoint load_checkpoint(const fs::path& path);

}  // namespace vit
