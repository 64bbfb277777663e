#include "engine/feed.h"

#include <ATen/ATen.h>

#include "data/augment.h"
#include "engine/inference.h"
#include "engine/scores.h"

namespace vit {

std::vector<int64_t> epoch_order(std::span<const Sample> samples, const TrainSettings& settings, int64_t epoch) {
  Random random(stream_key(settings.seed, Purpose::shuffle, epoch));
  std::vector<int64_t> order = random.permutation(std::ssize(samples));
  if (!settings.balance_classes) return order;

  // The classes take turns, and each goes through all its images before it repeats one.
  std::map<int64_t, std::vector<int64_t>> by_class;
  for (const int64_t i : order) by_class[samples[i].class_index].push_back(i);
  auto turn = std::next(by_class.begin(), epoch % std::ssize(by_class));
  size_t drawn = 0;
  for (const int64_t place : random.permutation(std::ssize(samples))) {
    order[place] = turn->second[drawn++ / by_class.size() % turn->second.size()];
    if (++turn == by_class.end()) turn = by_class.begin();
  }
  return order;
}

Feed::Feed(const Settings& settings, const Runtime& runtime, ImageCache& images)
    : settings_(&settings),
      runtime_(runtime),
      images_(&images),
      plain_(settings.model, settings.preprocess),
      for_augmentation_(plain_.for_augmentation(settings.augment)) {}

Batch Feed::batch(const Vit& model, std::span<const Sample> samples, std::span<const int64_t> indices,
                  int64_t step) const {
  std::vector<Sample> chosen;
  for (const int64_t i : indices) chosen.push_back(samples[i]);
  Batch batch{.labels = labels_of(chosen).to(runtime_.device, true)};
  batch.inputs = reused_blocks_ > 0 ? frozen_tokens(model, chosen)
                                    : augmented(chosen, step, batch.share).to(runtime_.device, true);
  batch.partner_labels = batch.share < 1 ? batch.labels.flip(0) : batch.labels;
  return batch;
}

Tensor Feed::augmented(std::span<const Sample> samples, int64_t step, double& share) const {
  const int64_t side = settings_->model.image_size;
  const int64_t seed = settings_->train.seed;
  const auto count = std::ssize(samples);
  Tensor stack = at::empty({count, side, side, settings_->model.in_channels}, at::kByte);
  auto* pixels = stack.data_ptr<uint8_t>();
  const auto slot = [&, channels = stack.size(3)](int64_t i) {
    return Image{side, side, channels, {std::shared_ptr<void>(), pixels + i * side * side * channels}};
  };
  parallel_for(count, [&](int64_t i) {
    const Image view = augment(images_->get(samples[i], for_augmentation_), side, settings_->preprocess.interpolation,
                               settings_->augment, Random(stream_key(seed, Purpose::augment, step, i)));
    std::ranges::copy(view.bytes(), slot(i).pixels.get());
  });
  const Mix mix(settings_->augment, side, Random(stream_key(seed, Purpose::mix, step)));
  share = mix.share();
  if (share < 1) parallel_for(count / 2, [&](int64_t i) { mix.apply(slot(i), slot(count - 1 - i)); });
  return stack;
}

Tensor Feed::forward(const Vit& model, const Tensor& inputs, const ops::Pass& pass) const {
  if (reused_blocks_ == 0) return model.forward(inputs, pass);
  return model.head(model.pool(model.blocks(inputs.to(at::kFloat), reused_blocks_, model.settings().depth, pass)));
}

Tensor Feed::images_of(const Vit& model, std::span<const Sample> samples) const {
  std::vector<Image> images(samples.size());
  parallel_for(std::ssize(samples), [&](int64_t i) { images[i] = images_->get(samples[i], plain_); });
  return stack_images(images).to(model.device());
}

Tensor Feed::stored(const Tensor& tokens) const {
  return runtime_.precision == ops::Precision::bf16 ? tokens.to(at::kBFloat16) : tokens;
}

Tensor Feed::frozen_tokens(const Vit& model, std::span<const Sample> samples) const {
  std::vector<Tensor> tokens(samples.size());
  parallel_for(std::ssize(samples), [&](int64_t i) {
    const auto kept = activations_.find(samples[i].hash);
    const auto compute = [&] {
      const Tensor embedded = model.embed(images_of(model, samples.subspan(i, 1)), runtime_.pass());
      return stored(model.blocks(embedded, 0, reused_blocks_, runtime_.pass()))[0];
    };
    tokens[i] = kept != activations_.end() ? kept->second : compute();
  });
  return at::stack(tokens);
}

Tensor Feed::features(const Vit& model, std::span<const Sample> samples, StageProgress& progress) {
  const ModelSettings& shape = model.settings();
  const auto count = std::ssize(samples);
  const Tensor one = stored(at::empty({1, shape.tokens(), shape.embed_dim}, at::device(model.device())));
  const int64_t room = reused_blocks_ > 0 ? (settings_->data.cache_mb << 20) / static_cast<int64_t>(one.nbytes()) : 0;
  const Tensor kept = at::empty({std::min(count, room), shape.tokens(), shape.embed_dim}, one.options());
  Tensor features = at::empty({count, shape.feature_dim()});
  for_each_group(model, count, [&](Range group) {
    Tensor tokens = model.embed(images_of(model, samples.subspan(group.first, group.count)), runtime_.pass());
    tokens = model.blocks(tokens, 0, reused_blocks_, runtime_.pass());
    const Tensor place = kept.slice(0, group.first, group.first + group.count);
    place.copy_(tokens.narrow(0, 0, place.size(0)));
    features.narrow(0, group.first, group.count)
        .copy_(model.pool(model.blocks(tokens, reused_blocks_, shape.depth, runtime_.pass())));
    progress.advance(group.count);
  });
  for (int64_t i = 0; i < kept.size(0); ++i) activations_[samples[i].hash] = kept[i];
  return features;
}

Tensor Feed::logits(const Vit& model, std::span<const Sample> samples) const {
  Tensor logits = at::empty({std::ssize(samples), model.classes()});
  for_each_group(model, std::ssize(samples), [&](Range group) {
    const auto part = samples.subspan(group.first, group.count);
    const Tensor inputs = reused_blocks_ > 0 ? frozen_tokens(model, part) : images_of(model, part);
    logits.narrow(0, group.first, group.count).copy_(forward(model, inputs, runtime_.pass()));
  });
  return logits;
}

}  // namespace vit
