#include "train/token_loader.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <numeric>

namespace vit {

TokenLoader::TokenLoader(const Model& model, const ImageLoader& images, TokenReuse reuse, const TrainSettings& settings,
                         const TrainingContext& context)
    : model_(&model), images_(&images), reuse_(reuse), settings_(&settings), context_(&context) {}

Tensor TokenLoader::extract_features(std::span<const Sample> samples, StageProgress& progress) {
  const Architecture& model = model_->architecture();
  const int64_t room = std::min(std::ssize(samples), reuse_.kept_images);
  const int64_t own_first = context_->ranks.share_of(std::ssize(samples)).first;
  const Tensor kept = at::empty({room, model.layout().tokens(), model.settings.embed_dim},
                                at::device(model_->device()).dtype(stored_type()));
  const auto encode = [&](std::span<const Image> images, std::span<const int64_t> indices) {
    const at::NoGradGuard no_grad;
    const Tokens<Tensor> tokens = through_frozen_blocks(images);
    const int64_t first = own_first + indices.front();
    const Tensor place = kept.slice(0, first, first + std::ssize(images));
    place.copy_(tokens.values.narrow(0, 0, place.size(0)));
    return array_of(model_->with_forward(context_->pass(), [&](const auto& forward) {
      return forward.pool(forward.blocks(tokens, reuse_.blocks, model.depth()));
    }));
  };
  Tensor features = images_->extract({model.settings.feature_dim(), model_->workload(), encode}, samples, &progress);
  if (context_->ranks.count() > 1) kept.copy_(gathered(kept, std::ssize(samples), context_->ranks));
  for (int64_t i = 0; i < room; ++i) kept_[samples[i].hash] = kept[i];
  return features;
}

Batch TokenLoader::batch(std::span<const Sample> examples, Range part, int64_t step, double /*epochs_left*/) const {
  const Layout layout = model_->architecture().layout().keeping_patches(reuse_.patches_in_view);
  std::vector<Tensor> views(part.count);
  parallel_for(part.count, [&](int64_t row) {
    views[row] = tokens_of(examples[part.first + row]);
    if (layout.has_all_patches()) return;
    std::vector<int64_t> tokens(layout.leading);
    std::iota(tokens.begin(), tokens.end(), 0);
    for (const int64_t patch : patches_in_view(step, part.first + row)) tokens.push_back(layout.leading + patch);
    views[row] = views[row].index_select(0, to_device(at::tensor(tokens), model_->device()));
  });
  return {{at::stack(views), layout, reuse_.blocks}};
}

Preview TokenLoader::preview(std::span<const Sample> examples) const {
  const int64_t patch_size = model_->architecture().settings.patch_size;
  Preview result;
  for (int64_t i = 0; i < std::ssize(examples); ++i)
    result.images.push_back(showing_only(images_->plain_image(examples[i]), patch_size, patches_in_view(0, i)));
  return result;
}

Tensor TokenLoader::outputs(const Model& model, std::span<const Sample> samples) const {
  const Tensor rows = at::empty({std::ssize(samples), model.architecture().outputs}, at::device(model.device()));
  const Range own = context_->ranks.share_of(std::ssize(samples));
  for_each_group(model.workload(), own.count, [&](Range part) {
    const at::NoGradGuard no_grad;
    const Range group = within(own, part);
    std::vector<Tensor> tokens;
    for (const Sample& sample : samples.subspan(group.first, group.count)) tokens.push_back(tokens_of(sample));
    const Inputs inputs{at::stack(tokens), model.architecture().layout(), reuse_.blocks};
    rows.narrow(0, group.first, group.count).copy_(model.outputs(inputs, context_->pass()));
  });
  return gathered(rows, std::ssize(samples), context_->ranks);
}

at::ScalarType TokenLoader::stored_type() const {
  return context_->machine.precision == Precision::bf16 ? at::kBFloat16 : at::kFloat;
}

Tokens<Tensor> TokenLoader::through_frozen_blocks(std::span<const Image> images) const {
  const Tensor pixels = to_device(stack_images(images), model_->device());
  return model_->with_forward(
      context_->pass(), [&](const auto& forward) { return forward.blocks(forward.embed(pixels), 0, reuse_.blocks); });
}

Tensor TokenLoader::tokens_of(const Sample& sample) const {
  if (const auto kept = kept_.find(sample.hash); kept != kept_.end()) return kept->second;
  const Image image = images_->plain_image(sample);
  return through_frozen_blocks({&image, 1}).values.to(stored_type())[0];
}

/// Patch dropout that favours one region stands in for a random crop, which kept tokens rule out.
std::vector<int64_t> TokenLoader::patches_in_view(int64_t step, int64_t example) const {
  const Layout& layout = model_->architecture().layout();
  return patches_of_a_region(layout.rows, layout.columns, reuse_.patches_in_view,
                             augmentation_random(*settings_, step, example));
}

}  // namespace vit
