#pragma once

#include "task/task.h"
#include "train/frozen_blocks.h"
#include "weights/checkpoint.h"

namespace vit {

/// The pretrained model at one image size and depth, with what it has made of the images so far.
class Candidate {
 public:
  /// It holds so many bytes of decoded images. The context must outlive it.
  Candidate(const Settings& settings, const std::optional<Checkpoint>& pretrained, const Task& task,
            int64_t image_bytes, const TrainingContext& context);
  Candidate(const Candidate&) = delete;
  Candidate& operator=(const Candidate&) = delete;
  ~Candidate() = default;

  const Settings& settings() const { return settings_; }
  Size size() const { return *settings_.model.image_size; }
  Model& model() { return model_; }
  ImageCache& image_cache() { return image_cache_; }
  const ImageLoader& images() const { return images_; }
  /// All but the last block.
  FrozenBlocks& frozen() { return frozen_; }

  /// The first of the samples, as many as the last block is trained on.
  std::span<const Sample> to_tune_on(std::span<const Sample> samples) const;

  /// [samples, features], with the tokens kept that the last block would be trained on.
  Tensor features_and_tokens(std::span<const Sample> samples, const std::string& stage = "Looking at the images");

  /// Those tokens alone.
  void recall_tokens(std::span<const Sample> samples);

 private:
  FrozenBlocks::Room room_for(std::span<const Sample> samples) const;

  Settings settings_;
  int64_t token_bytes_;
  int64_t token_room_;
  Model model_;
  ImageCache image_cache_;
  ImageLoader images_;
  FrozenBlocks frozen_;
};

/// For the first frozen pass: at `adapt.survey_size`, with all of the pretrained model's blocks.
std::unique_ptr<Candidate> survey_candidate(Settings settings, const std::optional<Checkpoint>& pretrained,
                                            const Task& task, const TrainingContext& context);

}  // namespace vit
