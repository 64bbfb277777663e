#pragma once

#include "checkpoint/tensor_file.h"
#include "config/config.h"
#include "data/classes.h"

namespace vit {

constexpr int64_t kFormatVersion = 1;

/// A model with all that is needed to use it, from whatever kind of file it came.
struct Checkpoint {
  Config config;
  Classes classes;  ///< None for a backbone without a head.
  StateDict weights;
  double temperature = 1;                 ///< Logits are divided by it.
  std::vector<uint64_t> training_images;  ///< Their hashes, sorted.
  Json summary;                           ///< How the run ended; in final.pt only.
  TensorFile resume;                      ///< The trainer's state; in periodic checkpoints only.
};

void save_checkpoint(const fs::path& path, const Checkpoint& checkpoint);

bool is_own_checkpoint(const TensorFile& file);
Checkpoint checkpoint_of(const TensorFile& file);
Checkpoint load_checkpoint(const fs::path& path);

}  // namespace vit
