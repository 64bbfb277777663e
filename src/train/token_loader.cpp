#include "train/token_loader.h"

#include <ATen/ATen.h>


#include <numeric>

namespace vit {

Batch TokenLoader::batch(std::span<const Sample> examples, Range part, int64_t step, double /*epochs_left*/) const {
  const Model& model = frozen_->model();
  const Layout layout = model.architecture().layout().keeping_patches(patches_in_view_);
  const Tensor views = at::empty({part.count, layout.tokens(), model.architecture().settings.embed_dim}, at::device(model.device()));
  parallel_for(part.count, [&](int64_t row) {
    std::vector<int64_t> tokens(layout.leading);
    std::iota(tokens.begin(), tokens.end(), 0);
    for (const int64_t patch : patches_in_view(step, part.first + row)) tokens.push_back(layout.leading + patch);
    const Tensor all = frozen_->tokens_of(examples[part.first + row]);
    views[row].copy_(all.index_select(0, to_device(at::tensor(tokens), model.device())));
  });
  return {{views, layout, frozen_->count()}};
}

Preview TokenLoader::preview(std::span<const Sample> examples) const {
  const int64_t patch_size = frozen_->model().architecture().settings.patch_size;
  Preview result;
  for (int64_t i = 0; i < std::ssize(examples); ++i)
    result.images.push_back(showing_only(frozen_->images().plain_image(examples[i]), patch_size, patches_in_view(0, i)));
  return result;
}

Tensor TokenLoader::outputs(const Model& model, std::span<const Sample> samples) const {
  return frozen_->rough_outputs(model, samples);
}

/// Patch dropout that favours one region stands in for a random crop, which kept tokens rule out.
std::vector<int64_t> TokenLoader::patches_in_view(int64_t step, int64_t example) const {
  const Layout& layout = frozen_->model().architecture().layout();
  return patches_of_a_region(layout.rows, layout.columns, patches_in_view_,
                             augmentation_random(*settings_, step, example));
}

}  // namespace vit
