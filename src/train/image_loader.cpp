#include "train/image_loader.h"

#include <ATen/ATen.h>

namespace vit {

ImageLoader::ImageLoader(const Settings& settings, ImageCache& images, const TrainingContext& context)
    : settings_(&settings),
      images_(&images),
      context_(&context),
      plain_(settings.model, settings.preprocess),
      for_augmentation_(plain_.for_augmentation(settings.augment)) {}

void ImageLoader::keep_on_gpu(std::span<const Sample> samples) {
  if (!context_->machine.gpu || settings_->augment.trivial) return;
  on_device_ = DeviceImages::upload(
      samples, [&](const Sample& sample) { return images_->get(sample, for_augmentation_); },
      context_->machine.gpu_room, context_->device());
}

Batch ImageLoader::batch(std::span<const Sample> examples, Range part, int64_t step, double epochs_left) const {
  const AugmentSettings varied = faded(settings_->augment, epochs_left);
  const Tensor images = on_device_ ? augmented_on_device(*on_device_, examples, part, varied, step)
                                   : to_device(augmented(examples, part, varied, step), context_->device());
  return {{images}, mix_of(varied, step).share()};
}

Preview ImageLoader::preview(std::span<const Sample> examples) const {
  const Tensor stack = augmented(examples, {0, std::ssize(examples)}, settings_->augment, 0);
  Preview result{.share = mix_of(settings_->augment, 0).share()};
  for (int64_t i = 0; i < stack.size(0); ++i) result.images.push_back(image_in(stack, i).clone());
  return result;
}

Preview ImageLoader::plain_preview(std::span<const Sample> samples) const {
  Preview result;
  for (const Sample& sample : samples) result.images.push_back(plain_image(sample));
  return result;
}

Tensor ImageLoader::rows(const Model& model, std::span<const Sample> samples, Stage stage) const {
  const Encoders encoders = model.encoders(context_->pass());
  const Encoder& encoder = stage == Stage::features ? encoders.features : encoders.outputs;
  const Range own = context_->ranks.share_of(std::ssize(samples));
  const auto [own_rows, errors] =
      extract(encoder, {own.count, [&](int64_t i) { return plain_image(samples[own.first + i]); }});
  for (const std::string& error : errors) {
    if (!error.empty()) throw Error(error);  // It could be read when the run began.
  }
  const Tensor all = at::empty({std::ssize(samples), encoder.width});
  all.narrow(0, own.first, own.count).copy_(tensor_of(own_rows));
  return gathered(all, std::ssize(samples), context_->ranks);
}

Mix ImageLoader::mix_of(const AugmentSettings& varied, int64_t step) const {
  return {varied, *settings_->model.image_size, Random(stream_key(settings_->train.seed, Purpose::mix, step))};
}

Tensor ImageLoader::augmented(std::span<const Sample> examples, Range part, const AugmentSettings& varied,
                              int64_t step) const {
  const Size size = *settings_->model.image_size;
  const Mix mix = mix_of(varied, step);
  Tensor stack = at::empty({part.count, size.height, size.width, settings_->model.in_channels},
                           at::dtype(at::kByte).pinned_memory(context_->device().is_cuda()));
  const auto is_own = [&](int64_t i) { return i >= part.first && i < part.first + part.count; };
  const auto place_view = [&](int64_t i) {
    const Image view = augment(images_->get(examples[i], for_augmentation_), size, settings_->preprocess.interpolation,
                               varied, augmentation_random(settings_->train, step, i));
    if (!is_own(i)) return view.clone();
    Image place = image_in(stack, i - part.first);
    std::ranges::copy(view.bytes(), place.pixels.get());
    return place;
  };
  parallel_for(part.count, [&](int64_t row) {
    const int64_t own = part.first + row;
    const int64_t partner = mix.share() < 1 ? std::ssize(examples) - 1 - own : own;
    if (partner == own) {
      place_view(own);
    } else if (own < partner || !is_own(partner)) {
      mix.apply(place_view(own), place_view(partner));
    }
  });
  return stack;
}

Tensor ImageLoader::augmented_on_device(const DeviceImages& images, std::span<const Sample> examples, Range part,
                                        const AugmentSettings& varied, int64_t step) const {
  const auto views = [&](bool of_partners) {
    std::vector<std::pair<uint64_t, Random>> wanted;
    for (int64_t own = part.first; own < part.first + part.count; ++own) {
      const int64_t i = of_partners ? std::ssize(examples) - 1 - own : own;
      wanted.emplace_back(examples[i].hash, augmentation_random(settings_->train, step, i));
    }
    return images.augmented(wanted, *settings_->model.image_size, settings_->preprocess.interpolation, varied);
  };
  const Mix mix = mix_of(varied, step);
  const Tensor own_views = views(/*of_partners=*/false);
  return mix.share() < 1 ? mixed(own_views, views(/*of_partners=*/true), mix) : own_views;
}

Tensor gathered(const Tensor& own_rows, int64_t total, const Ranks& ranks) {
  Tensor rows = own_rows.cpu();
  ranks.gather(rows.data_ptr(), rows.stride(0) * rows.element_size(), total, rows.size(0));
  return rows;
}

}  // namespace vit
