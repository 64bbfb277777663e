#pragma once

#include "weights/checkpoint.h"

namespace vit {

/// Writes, atomically, an archive that torch.load(weights_only=True) opens. Equal contents give equal bytes.
void write_torch_archive(const fs::path& path, const TensorFile& file);

inline void save_checkpoint(const fs::path& path, Checkpoint checkpoint) {
  write_torch_archive(path, file_of(std::move(checkpoint)));
}

}  // namespace vit
