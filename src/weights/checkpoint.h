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
  std::vector<uint64_t> training_images;   ///< Their hashes, sorted.
  std::vector<uint64_t> ancestors_images;  ///< Likewise, of the runs that it was trained further from.
  std::string unusable_head;               ///< What its head is for, if that is not one class for each image.
  Json summary;                            ///< How the run ended; in final.pt only.
  TensorFile resume;                       ///< The state of training; in periodic checkpoints only.
};

Array array_of_hashes(const std::vector<uint64_t>& hashes);
/// Empty if there is no such tensor.
std::vector<uint64_t> hashes_in(const Arrays& tensors, const std::string& name);

/// What goes into the file.
TensorFile file_of(Checkpoint checkpoint);

bool is_own_checkpoint(const TensorFile& file);
Checkpoint checkpoint_of(const TensorFile& file);
Checkpoint load_checkpoint(const fs::path& path);

}  // namespace vit
