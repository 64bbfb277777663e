#pragma once

#include "store/cache_table.h"
#include "train/image_loader.h"

namespace vit {

/// A model's first blocks, which do not change, and the tokens that leave them: each image goes through them once, in
/// this run or in an earlier one. Whatever takes several samples shares the work among the run's processes, and gives
/// all of them every row, on the CPU.
class FrozenBlocks {
 public:
  /// Of the samples that a pass is given, how many of the first keep their tokens.
  struct Room {
    int64_t in_memory = 0;
    int64_t on_disk = 0;
  };

  /// The references must outlive it. With no `cache`, nothing is kept beyond this run.
  FrozenBlocks(const Model& model, const ImageLoader& images, int64_t count, const std::optional<CacheFolder>& cache,
               const TrainingContext& context);

  const Model& model() const { return *model_; }
  const ImageLoader& images() const { return *images_; }
  int64_t count() const { return count_; }

  /// The frozen pass: [samples, features]. The other blocks too must be as they were when this was made.
  Tensor features(std::span<const Sample> samples, Room room, const std::string& stage);

  /// How many of them no earlier command has kept features of.
  int64_t count_new(std::span<const Sample> samples) const;

  /// In memory, with none of the work of the other blocks.
  void keep_tokens(std::span<const Sample> samples, const std::string& stage);
  void forget_tokens() { tokens_.clear(); }

  /// Each [tokens, width], in as many bytes as the products take.
  std::vector<Tensor> tokens_of(std::span<const Sample> samples) const;

  /// From those tokens. `trained` has the same frozen blocks.
  Tensor rough_rows(const Model& trained, std::span<const Sample> samples, Stage stage) const;

  /// What predicting from the files would give.
  Tensor exact_outputs(std::span<const Sample> samples);

 private:
  Tensor empty_tokens(int64_t images, at::ScalarType type) const;
  Tensor through_frozen_blocks(std::span<const Image> images) const;
  std::vector<Image> images_of(std::span<const Sample> samples, std::span<const int64_t> rows) const;
  Tensor through_other_blocks(const Tensor& tokens) const;
  Tensor rows_from(const Model& trained, std::span<const Sample> samples, Stage stage,
                   const std::function<Tensor(std::span<const Sample>)>& tokens_of_group) const;
  void share_tokens(std::span<const Sample> samples, const Tensor& tokens);
  void pass(std::span<const Sample> samples, Room room, const std::string& stage);

  const Model* model_;
  const ImageLoader* images_;
  const TrainingContext* context_;
  int64_t count_;
  at::ScalarType type_;
  // All by the image's hash.
  std::unordered_map<uint64_t, Tensor> features_;
  std::unordered_map<uint64_t, Tensor> tokens_;
  uint64_t identity_;
  CacheTable kept_features_;
  CacheTable kept_tokens_;
  CacheTable kept_exact_tokens_;
};

/// What one image's tokens take, as FrozenBlocks keeps them.
int64_t token_bytes(const ModelSettings& model, Precision precision);
/// The bytes of tokens that may be kept in memory: the GPU's, if there is one.
int64_t room_for_tokens(const Settings& settings, const Machine& machine);

}  // namespace vit
