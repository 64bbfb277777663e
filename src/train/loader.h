#pragma once

#include "base/random.h"
#include "dataset/sample.h"
#include "ops/model.h"

namespace vit {

struct Batch {
  Inputs inputs;
  /// With mixup or CutMix, this much of each example is its own, and the rest is its mirror's in the step's order.
  double share = 1;
};

/// A few examples as pictures, for people to look at.
struct Preview {
  std::vector<Image> images;
  double share = 1;
};

/// Gives a run's model its inputs.
class Loader {
 public:
  virtual ~Loader() = default;

  /// `part` of a step's examples. They are the same in whatever parts they are asked for.
  virtual Batch batch(std::span<const Sample> examples, Range part, int64_t step, double epochs_left) const = 0;

  /// As the first step would show these examples.
  virtual Preview preview(std::span<const Sample> examples) const = 0;

  /// With no augmentation, on the CPU. The run's processes share the work, and all get every row.
  virtual Tensor rows(const Model& model, std::span<const Sample> samples, Stage stage) const = 0;
  Tensor outputs(const Model& model, std::span<const Sample> samples) const {
    return rows(model, samples, Stage::outputs);
  }
};

/// The stream behind one example's augmentation.
inline Random augmentation_random(const TrainSettings& settings, int64_t step, int64_t example) {
  return Random(stream_key(settings.seed, Purpose::augment, step, example));
}

}  // namespace vit
