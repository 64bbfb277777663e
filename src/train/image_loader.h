#pragma once

#include "dataset/image_cache.h"
#include "train/context.h"
#include "train/device_images.h"
#include "train/loader.h"

namespace vit {

/// Batches of augmented pictures.
class ImageLoader : public Loader {
 public:
  /// All three must outlive it.
  ImageLoader(const Settings& settings, ImageCache& images, const TrainingContext& context);

  /// If the run has a GPU, keeps these images there and augments them there, as far as it has room for them and can.
  void keep_on_gpu(std::span<const Sample> samples);

  Batch batch(std::span<const Sample> examples, Range part, int64_t step, double epochs_left) const override;
  Preview preview(std::span<const Sample> examples) const override;
  Tensor rows(const Model& model, std::span<const Sample> samples, Stage stage) const override;

  /// With no augmentation. Its pixels are shared.
  Image plain_image(const Sample& sample) const { return images_->get(sample, plain_); }
  Preview plain_preview(std::span<const Sample> samples) const;
  const Preprocessor& preprocessor() const { return plain_; }

 private:
  Mix mix_of(const AugmentSettings& varied, int64_t step) const;
  Tensor augmented(std::span<const Sample> examples, Range part, const AugmentSettings& varied, int64_t step) const;
  Tensor augmented_on_device(const DeviceImages& images, std::span<const Sample> examples, Range part,
                             const AugmentSettings& varied, int64_t step) const;

  const Settings* settings_;
  ImageCache* images_;
  const TrainingContext* context_;
  Preprocessor plain_;
  Preprocessor for_augmentation_;
  std::optional<DeviceImages> on_device_;
};

/// On the CPU, with the other processes' rows: the first of `total`.
Tensor gathered(const Tensor& own_rows, int64_t total, const Ranks& ranks);

}  // namespace vit
