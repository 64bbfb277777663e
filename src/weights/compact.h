#pragma once

#include "weights/checkpoint.h"

// A compact model is a checkpoint in a safetensors file, with narrow weights and only what predicting needs.

namespace vit {

void write_compact(const fs::path& path, Checkpoint checkpoint, const std::set<std::string>& weights_in_bf16);

bool holds_compact_model(const fs::path& path);

/// What a checkpoint's file would hold. Other files come back as they are.
TensorFile with_compact_unpacked(TensorFile file);

}  // namespace vit
