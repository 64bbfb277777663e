#include "engine/feed.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <numeric>

#include "base/ranks.h"
#include "engine/inference.h"
#include "engine/scores.h"

namespace vit {
namespace {

constexpr size_t kViews = 16;
/// With fewer, too many views would miss what the class depends on.
constexpr int64_t kFewestPatches = 64;

void for_own_groups(const Vit& model, int64_t count, const std::function<void(Range)>& work) {
  const Range own = ranks::share_of(count);
  for_each_group(model, own.count, [&](Range group) { work(within(own, group)); });
}

/// On the CPU, with the other processes' rows: the first of `total`.
Tensor gathered(const Tensor& own_rows, int64_t total) {
  Tensor rows = own_rows.cpu();
  ranks::gather(rows.data_ptr(), rows.stride(0) * rows.element_size(), total, rows.size(0));
  return rows;
}

}  // namespace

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

int64_t Feed::room_for_activations() const {
  const auto element = static_cast<int64_t>(at::elementSize(stored_type()));
  return (settings_->data.cache_mb << 20) / (settings_->model.tokens() * settings_->model.embed_dim * element);
}

int64_t Feed::tokens_in_view() const {
  const int64_t all = settings_->model.patches();
  const auto wanted = static_cast<int64_t>(settings_->adapt.patch_share * static_cast<double>(all));
  return settings_->model.prefix_tokens() + std::min(all, std::max(wanted, kFewestPatches));
}

void Feed::move_to_device(std::span<const Sample> samples) {
  if (reused_blocks_ > 0 || settings_->augment.trivial) return;
  on_device_ = DeviceImages::upload(
      samples, [&](const Sample& sample) { return images_->get(sample, for_augmentation_); },
      settings_->data.cache_mb << 20, runtime_.device);
}

Batch Feed::batch(const Vit& model, std::span<const Sample> examples, Range part, int64_t step,
                  double epochs_left) const {
  const Tensor labels = labels_of(examples);
  const AugmentSettings varied = faded(settings_->augment, epochs_left);
  const double share = reused_blocks_ > 0 ? 1 : mix_of(varied, step).share();
  return {reused_blocks_ > 0 ? token_views(model, examples, part, step) : augmented(examples, part, varied, step),
          ops::sent(labels.narrow(0, part.first, part.count), runtime_.device),
          share < 1 ? ops::sent(labels.flip(0).narrow(0, part.first, part.count), runtime_.device) : Tensor(), share};
}

Mix Feed::mix_of(const AugmentSettings& varied, int64_t step) const {
  return {varied, settings_->model.image_size, Random(stream_key(settings_->train.seed, Purpose::mix, step))};
}

Random Feed::random_for(int64_t step, int64_t example) const {
  return Random(stream_key(settings_->train.seed, Purpose::augment, step, example));
}

Tensor Feed::augmented(std::span<const Sample> examples, Range part, const AugmentSettings& varied,
                       int64_t step) const {
  const int64_t side = settings_->model.image_size;
  const auto count = std::ssize(examples);
  const Mix mix = mix_of(varied, step);
  if (on_device_) {
    const auto views = [&](bool of_partners) {
      std::vector<std::pair<uint64_t, Random>> wanted;
      for (int64_t own = part.first; own < part.first + part.count; ++own) {
        const int64_t i = of_partners ? count - 1 - own : own;
        wanted.emplace_back(examples[i].hash, random_for(step, i));
      }
      return on_device_->augmented(wanted, side, settings_->preprocess.interpolation, varied);
    };
    return mix.share() < 1 ? mixed(views(false), views(true), mix) : views(false);
  }

  const Tensor stack = at::empty({part.count, side, side, settings_->model.in_channels},
                                 at::dtype(at::kByte).pinned_memory(runtime_.device.is_cuda()));
  const auto is_own = [&](int64_t i) { return i >= part.first && i < part.first + part.count; };
  const auto place_view = [&](int64_t i) {
    const Image view = augment(images_->get(examples[i], for_augmentation_), side, settings_->preprocess.interpolation,
                               varied, random_for(step, i));
    if (!is_own(i)) return view.clone();
    Image place = image_in(stack, i - part.first);
    std::ranges::copy(view.bytes(), place.pixels.get());
    return place;
  };
  parallel_for(part.count, [&](int64_t row) {
    const int64_t own = part.first + row;
    const int64_t partner = mix.share() < 1 ? count - 1 - own : own;
    if (partner == own) {
      place_view(own);
    } else if (own < partner || !is_own(partner)) {
      mix.apply(place_view(own), place_view(partner));
    }
  });
  return ops::sent(stack, runtime_.device);
}

/// Patch dropout that favours one region stands in for a random crop, which kept activations rule out.
Tensor Feed::token_views(const Vit& model, std::span<const Sample> examples, Range part, int64_t step) const {
  const ModelSettings& shape = model.settings();
  std::vector<Tensor> views(part.count);
  parallel_for(part.count, [&](int64_t row) {
    views[row] = frozen_tokens(model, examples[part.first + row]);
    if (tokens_in_view() == shape.tokens()) return;
    std::vector<int64_t> tokens(shape.prefix_tokens());
    std::iota(tokens.begin(), tokens.end(), 0);
    const int64_t patches = tokens_in_view() - shape.prefix_tokens();
    for (const int64_t patch : patches_of_a_region(shape.grid(), patches, random_for(step, part.first + row)))
      tokens.push_back(shape.prefix_tokens() + patch);
    views[row] = views[row].index_select(0, ops::sent(at::tensor(tokens), runtime_.device));
  });
  return at::stack(views);
}

std::vector<TrainingView> Feed::views(std::span<const Sample> samples, const std::vector<std::string>& classes,
                                      bool training) const {
  const auto some = samples.first(std::min(kViews, samples.size()));  // In the order of their hashes, so at random.
  const bool augmenting = training && reused_blocks_ == 0;
  const double share = augmenting ? mix_of(settings_->augment, 0).share() : 1;
  const Tensor stack =
      (augmenting ? augmented(some, {0, std::ssize(some)}, settings_->augment, 0) : images_of(some)).cpu();
  std::vector<TrainingView> result;
  for (int64_t i = 0; i < std::ssize(some); ++i) {
    std::string label = classes[some[i].class_index];
    if (share < 1) label += fmt::format(" and {:.0f}% {}", 100 * (1 - share), classes[some.rbegin()[i].class_index]);
    Image image = image_in(stack, i).clone();
    if (training && reused_blocks_ > 0) {
      const ModelSettings& shape = settings_->model;
      const int64_t patches = tokens_in_view() - shape.prefix_tokens();
      image = showing_only(image, shape.patch_size, patches_of_a_region(shape.grid(), patches, random_for(0, i)));
    }
    result.push_back({image, label});
  }
  return result;
}

Tensor Feed::forward(const Vit& model, const Tensor& inputs, const ops::Pass& pass) const {
  if (reused_blocks_ == 0) return model.forward(inputs, pass);
  return model.head(model.pool(model.blocks(inputs.to(at::kFloat), reused_blocks_, model.settings().depth, pass)));
}

Tensor Feed::images_of(std::span<const Sample> samples) const {
  std::vector<Image> images(samples.size());
  parallel_for(std::ssize(samples), [&](int64_t i) { images[i] = images_->get(samples[i], plain_); });
  return ops::sent(stack_images(images), runtime_.device);
}

at::ScalarType Feed::stored_type() const {
  return runtime_.precision == ops::Precision::bf16 ? at::kBFloat16 : at::kFloat;
}

Tensor Feed::frozen_tokens(const Vit& model, const Sample& sample) const {
  if (const auto kept = activations_.find(sample.hash); kept != activations_.end()) return kept->second;
  const Tensor embedded = model.embed(images_of({&sample, 1}), runtime_.pass());
  return model.blocks(embedded, 0, reused_blocks_, runtime_.pass()).to(stored_type())[0];
}

Tensor Feed::features(const Vit& model, std::span<const Sample> samples, StageProgress& progress) {
  const ModelSettings& shape = model.settings();
  const auto count = std::ssize(samples);
  const int64_t room = reused_blocks_ > 0 ? std::min(count, room_for_activations()) : 0;
  const Tensor kept =
      at::empty({room, shape.tokens(), shape.embed_dim}, at::device(model.device()).dtype(stored_type()));
  Tensor features = at::empty({count, shape.feature_dim()}, at::device(model.device()));
  for_own_groups(model, count, [&](Range group) {
    Tensor tokens = model.embed(images_of(samples.subspan(group.first, group.count)), runtime_.pass());
    tokens = model.blocks(tokens, 0, reused_blocks_, runtime_.pass());
    const Tensor place = kept.slice(0, group.first, group.first + group.count);
    place.copy_(tokens.narrow(0, 0, place.size(0)));
    features.narrow(0, group.first, group.count)
        .copy_(model.pool(model.blocks(tokens, reused_blocks_, shape.depth, runtime_.pass())));
    progress.advance(group.count);
  });
  if (ranks::count() > 1) kept.copy_(gathered(kept, count));
  for (int64_t i = 0; i < room; ++i) activations_[samples[i].hash] = kept[i];
  return gathered(features, count);
}

Tensor Feed::logits(const Vit& model, std::span<const Sample> samples) const {
  const Tensor logits = at::empty({std::ssize(samples), model.classes()}, at::device(model.device()));
  for_own_groups(model, std::ssize(samples), [&](Range group) {
    const auto part = samples.subspan(group.first, group.count);
    std::vector<Tensor> tokens;
    for (size_t i = 0; reused_blocks_ > 0 && i < part.size(); ++i) tokens.push_back(frozen_tokens(model, part[i]));
    const Tensor inputs = reused_blocks_ > 0 ? at::stack(tokens) : images_of(part);
    logits.narrow(0, group.first, group.count).copy_(forward(model, inputs, runtime_.pass()));
  });
  return gathered(logits, std::ssize(samples));
}

}  // namespace vit
