#include "train/frozen_blocks.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <numeric>
#include <ranges>

#include "store/feature_identity.h"

namespace vit {
namespace {

/// Tokens in fp32 are large, so a set that needs more than this for them is scored from its files each time.
constexpr int64_t kMostExactBytes = int64_t{512} << 20;

/// The rows for which recall(i) is false, in order.
std::vector<int64_t> not_recalled(Range rows, const std::function<bool(int64_t)>& recall) {
  std::vector<int64_t> missing(rows.count);
  parallel_for(rows.count, [&](int64_t i) { missing[i] = recall(rows.first + i) ? -1 : rows.first + i; });
  std::erase(missing, -1);
  return missing;
}

}  // namespace

int64_t token_bytes(const ModelSettings& model, Precision precision) {
  return layout_of(model).tokens() * model.embed_dim * bytes_of(precision);
}

int64_t room_for_tokens(const Settings& settings, const Machine& machine) {
  return machine.gpu ? machine.gpu_room : settings.data.cache_mb << 20;
}

FrozenBlocks::FrozenBlocks(const Model& model, const ImageLoader& images, int64_t count,
                           const std::optional<CacheFolder>& cache, const TrainingContext& context)
    : model_(&model),
      images_(&images),
      context_(&context),
      count_(count),
      type_(context.machine.precision == Precision::fp32 ? at::kFloat : at::kBFloat16),  // fp16 lacks the range.
      identity_(!cache
                    ? 0
                    : identity_of_features(model.architecture(), arrays_of(model.state_dict()), images.preprocessor(),
                                           [&](const Image& image) {
                                             return array_of(through_other_blocks(through_frozen_blocks({&image, 1})));
                                           })),
      kept_features_(cache, identity_, model.architecture().settings.feature_dim() * sizeof(float)),
      kept_tokens_(cache, mix(identity_, count), token_bytes(model.architecture().settings, context.machine.precision)),
      kept_exact_tokens_(cache, mix(identity_, count), token_bytes(model.architecture().settings, Precision::fp32)) {}

Tensor FrozenBlocks::features(std::span<const Sample> samples, Room room, const std::string& stage) {
  std::vector<Sample> missing;
  Room room_left;
  std::unordered_map<uint64_t, Tensor> still_wanted;
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    const uint64_t hash = samples[i].hash;
    if (i < room.in_memory && tokens_.contains(hash)) still_wanted[hash] = tokens_[hash];
    if (features_.contains(hash) && (i >= room.in_memory || tokens_.contains(hash))) continue;
    missing.push_back(samples[i]);
    room_left.in_memory += i < room.in_memory ? 1 : 0;
    room_left.on_disk += i < room.on_disk ? 1 : 0;
  }
  tokens_ = std::move(still_wanted);
  if (!missing.empty()) pass(missing, room_left, stage);

  const Tensor rows = at::empty({std::ssize(samples), model_->architecture().settings.feature_dim()});
  for (int64_t i = 0; i < rows.size(0); ++i) rows[i].copy_(features_.at(samples[i].hash));
  return rows;
}

int64_t FrozenBlocks::count_new(std::span<const Sample> samples) const {
  return context_->ranks.broadcast(
      std::ranges::count_if(samples, [&](const Sample& sample) { return !kept_features_.contains(sample.hash); }));
}

void FrozenBlocks::pass(std::span<const Sample> samples, Room room, const std::string& stage) {
  const int64_t total = std::ssize(samples);
  const Range own = context_->ranks.share_of(total);
  Tensor features = at::empty({total, model_->architecture().settings.feature_dim()});
  const Tensor tokens = empty_tokens(room.in_memory, type_);
  const std::vector<int64_t> missing = not_recalled(own, [&](int64_t i) {
    return kept_features_.get(samples[i].hash, features[i].data_ptr()) &&
           (i >= room.in_memory || kept_tokens_.get(samples[i].hash, tokens[i].data_ptr()));
  });

  StageProgress progress(*context_, stage, std::ssize(missing));
  for_each_group(model_->workload(), std::ssize(missing), [&](Range group) {
    const auto rows = std::span(missing).subspan(group.first, group.count);
    return [&, rows, images = images_of(samples, rows)] {
      const Tensor new_tokens = through_frozen_blocks(images);
      const Tensor new_features = through_other_blocks(new_tokens);
      const Tensor lowered = new_tokens.to(type_);
      for (const auto [k, i] : std::views::enumerate(rows)) {
        features[i].copy_(new_features[k]);
        if (i < room.in_memory) tokens[i].copy_(lowered[k]);
        if (i < room.on_disk) kept_tokens_.put(samples[i].hash, lowered[k].data_ptr());
        kept_features_.put(samples[i].hash, features[i].data_ptr());
      }
      progress.advance(std::ssize(rows));
    };
  });

  features = gathered(features, total, context_->ranks);
  for (int64_t i = 0; i < total; ++i) features_[samples[i].hash] = features[i];
  share_tokens(samples, tokens);
}

void FrozenBlocks::keep_tokens(std::span<const Sample> samples, const std::string& stage) {
  constexpr int64_t kImagesBetweenReports = 64;
  const Range own = context_->ranks.share_of(std::ssize(samples));
  const Tensor tokens = empty_tokens(std::ssize(samples), type_);
  StageProgress progress(*context_, stage, own.count);
  const int64_t parts = ceil_div(own.count, kImagesBetweenReports * thread_count());
  for (int64_t i = 0; i < parts; ++i) {
    const auto [first, count] = within(own, part_of(own.count, parts, i));
    tokens.narrow(0, first, count).copy_(at::stack(tokens_of(samples.subspan(first, count))));
    progress.advance(count);
  }
  share_tokens(samples, tokens);
}

/// `tokens` are of the first samples, and each process has filled in its own share of all of them.
void FrozenBlocks::share_tokens(std::span<const Sample> samples, const Tensor& tokens) {
  if (context_->ranks.count() > 1) tokens.copy_(gathered(tokens, std::ssize(samples), context_->ranks));
  for (int64_t i = 0; i < tokens.size(0); ++i) tokens_[samples[i].hash] = tokens[i];
}

std::vector<Tensor> FrozenBlocks::tokens_of(std::span<const Sample> samples) const {
  std::vector<Tensor> tokens(samples.size());
  const std::vector<int64_t> missing = not_recalled({0, std::ssize(samples)}, [&](int64_t i) {
    const auto found = tokens_.find(samples[i].hash);
    tokens[i] = found != tokens_.end() ? found->second : empty_tokens(1, type_)[0];
    return found != tokens_.end() || kept_tokens_.get(samples[i].hash, tokens[i].data_ptr());
  });
  for_each_group(model_->workload(), std::ssize(missing), [&](Range group) {
    const auto rows = std::span(missing).subspan(group.first, group.count);
    return [&, rows, images = images_of(samples, rows)] {
      const Tensor made = through_frozen_blocks(images).to(type_);
      for (const auto [k, i] : std::views::enumerate(rows)) tokens[i] = made[k];
    };
  });
  return tokens;
}

Tensor FrozenBlocks::rough_rows(const Model& trained, std::span<const Sample> samples, Stage stage) const {
  return rows_from(trained, samples, stage, [&](std::span<const Sample> group) { return at::stack(tokens_of(group)); });
}

Tensor FrozenBlocks::exact_outputs(std::span<const Sample> samples) {
  const int64_t bytes = std::ssize(samples) * token_bytes(model_->architecture().settings, Precision::fp32);
  CacheTable& kept = type_ == at::kFloat ? kept_tokens_ : kept_exact_tokens_;
  if (!kept.is_kept() || bytes > kMostExactBytes) return images_->outputs(*model_, samples);
  return rows_from(*model_, samples, Stage::outputs, [&](std::span<const Sample> group) {
    Tensor tokens = empty_tokens(std::ssize(group), at::kFloat);
    const std::vector<int64_t> missing =
        not_recalled({0, std::ssize(group)}, [&](int64_t i) { return kept.get(group[i].hash, tokens[i].data_ptr()); });
    if (!missing.empty()) tokens.index_copy_(0, at::tensor(missing), through_frozen_blocks(images_of(group, missing)));
    for (const int64_t i : missing) kept.put(group[i].hash, tokens[i].data_ptr());
    return tokens;
  });
}

Tensor FrozenBlocks::rows_from(const Model& trained, std::span<const Sample> samples, Stage stage,
                               const std::function<Tensor(std::span<const Sample>)>& tokens_of_group) const {
  const Tensor rows = at::empty({std::ssize(samples), trained.width_at(stage)}, at::device(trained.device()));
  const Range own = context_->ranks.share_of(std::ssize(samples));
  for_each_group(trained.workload(), own.count, [&](Range part) {
    return [&, group = within(own, part)] {
      const auto [first, count] = group;
      const Tokens<Tensor> tokens{tokens_of_group(samples.subspan(first, count)), trained.architecture().layout()};
      rows.narrow(0, first, count).copy_(trained.rows_of_tokens(tokens, count_, stage, context_->pass()));
    };
  });
  return gathered(rows, std::ssize(samples), context_->ranks);
}

Tensor FrozenBlocks::empty_tokens(int64_t images, at::ScalarType type) const {
  const Architecture& model = model_->architecture();
  return at::empty({images, model.layout().tokens(), model.settings.embed_dim},
                   at::device(model_->device()).dtype(type));
}

Tensor FrozenBlocks::through_frozen_blocks(std::span<const Image> images) const {
  const at::NoGradGuard no_grad;
  const Tensor pixels = stack_images(images, model_->device());
  return model_->with_forward(
      context_->pass(), [&](const auto& forward) { return forward.blocks(forward.embed(pixels), 0, count_).values; });
}

std::vector<Image> FrozenBlocks::images_of(std::span<const Sample> samples, std::span<const int64_t> rows) const {
  std::vector<Image> images(rows.size());
  parallel_for(std::ssize(rows), [&](int64_t i) { images[i] = images_->plain_image(samples[rows[i]]); });
  return images;
}

/// On a CPU each image goes alone, as in the runtime, so that its features do not depend on the images beside it.
Tensor FrozenBlocks::through_other_blocks(const Tensor& tokens) const {
  const ThreadLimit alone(1);
  std::vector<Tensor> features;
  for (const Tensor& part : tokens.split(tokens.is_cpu() ? 1 : tokens.size(0)))
    features.push_back(
        model_->rows_of_tokens({part, model_->architecture().layout()}, count_, Stage::features, context_->pass()));
  return at::cat(features).cpu();
}

}  // namespace vit
