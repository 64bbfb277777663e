#include "train/token_loader.h"

#include <ATen/ATen.h>

#include <numeric>

namespace vit {
namespace {

/// [images, picks, width]: of each image's tokens, the rows that its row of `picks` names. A CPU copies as little as it
/// can, and a GPU launches as little.
Tensor picked(const std::vector<Tensor>& tokens, const Tensor& picks) {
  const Tensor& first = tokens.front();
  if (!first.is_cpu())
    return at::stack(tokens).gather(1, to_device(picks, first.device()).unsqueeze(2).expand({-1, -1, first.size(1)}));
  Tensor views = at::empty({picks.size(0), picks.size(1), first.size(1)});
  parallel_for(picks.size(0), [&](int64_t row) { views[row].copy_(tokens[row].index_select(0, picks[row])); });
  return views;
}

}  // namespace

Batch TokenLoader::batch(std::span<const Sample> examples, Range part, int64_t step, double /*epochs_left*/) const {
  const Model& model = frozen_->model();
  const Layout layout = model.architecture().layout().keeping_patches(patches_in_view_);
  const Tensor picks = at::empty({part.count, layout.tokens()}, at::kLong);
  parallel_for(part.count, [&](int64_t row) {
    int64_t* pick = picks.data_ptr<int64_t>() + row * layout.tokens();
    std::iota(pick, pick + layout.leading, 0);
    std::ranges::transform(patches_in_view(step, part.first + row), pick + layout.leading,
                           [&](int64_t patch) { return layout.leading + patch; });
  });
  return {{picked(frozen_->tokens_of(examples.subspan(part.first, part.count)), picks), layout, frozen_->count()}};
}

Preview TokenLoader::preview(std::span<const Sample> examples) const {
  const int64_t patch_size = frozen_->model().architecture().settings.patch_size;
  Preview result;
  for (int64_t i = 0; i < std::ssize(examples); ++i)
    result.images.push_back(
        showing_only(frozen_->images().plain_image(examples[i]), patch_size, patches_in_view(0, i)));
  return result;
}

Tensor TokenLoader::rows(const Model& model, std::span<const Sample> samples, Stage stage) const {
  return frozen_->rough_rows(model, samples, stage);
}

/// Patch dropout that favours one region stands in for a random crop, which kept tokens rule out.
std::vector<int64_t> TokenLoader::patches_in_view(int64_t step, int64_t example) const {
  const Layout& layout = frozen_->model().architecture().layout();
  return patches_of_a_region(layout.rows, layout.columns, patches_in_view_,
                             augmentation_random(*settings_, step, example));
}

}  // namespace vit
