#pragma once

#include "base/parallel.h"
#include "image/image.h"
#include "weights/array.h"

// The one way from pictures to rows of numbers: for predicting, embedding, auditing and training.

namespace vit {

/// What decides how many images go through a model at once.
struct Workload {
  int64_t tokens = 0;  ///< Of one image.
  bool on_gpu = false;
};

/// A model, up to its features or its outputs.
struct Encoder {
  int64_t width = 0;
  Workload workload;
  /// [images, width] for images at the model's input size, whose places among the pictures are `indices`. On a CPU it
  /// is called from several threads.
  std::function<Array(std::span<const Image> images, std::span<const int64_t> indices)> encode;
};

struct Encoders {
  Encoder features;
  Encoder outputs;
  Encoder both;  ///< The outputs, and then the features.
};

struct Pictures {
  int64_t count = 0;
  /// Gives the model's input, or an empty image to have it passed over, or throws Error. It is called from several
  /// threads.
  std::function<Image(int64_t)> load;
};

struct Extracted {
  Array rows;                       ///< [pictures, width]; zeros for those that could not be loaded.
  std::vector<std::string> errors;  ///< Empty for those that could.
};

Extracted extract(const Encoder& encoder, const Pictures& pictures);

/// Reads a group's pictures, and returns the rest of its work: that of the model.
using LoadGroup = std::function<std::move_only_function<void()>(Range)>;

/// Works through groups that cover `count` images, so that decoding overlaps the model. On a CPU each thread takes its
/// own groups through both, and no step waits for a slower thread. A GPU works on one group while the next is loaded.
void for_each_group(const Workload& workload, int64_t count, const LoadGroup& load);

}  // namespace vit
