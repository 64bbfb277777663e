#include "predict/kept_features.h"

#include "base/error.h"
#include "store/feature_identity.h"

namespace vit {

std::unique_ptr<KeptFeatures> KeptFeatures::open(const Predictor& predictor, const Log& log) {
  const auto cache = CacheFolder::open(log);
  if (!cache) return nullptr;
  Arrays weights;
  try {
    weights = predictor.full_weights();
  } catch (const Error&) {
    return nullptr;  // The model's file has changed since it was loaded, and the model is to go on working.
  }
  const auto features_of = [&](const Image& image) {
    return predictor.features({1, [&](int64_t) { return image; }}).rows;
  };
  return std::make_unique<KeptFeatures>(
      predictor, *cache,
      identity_of_features(predictor.network().architecture(), weights, predictor.preprocessor(), features_of));
}

KeptFeatures::KeptFeatures(const Predictor& predictor, const CacheFolder& cache, uint64_t identity)
    : predictor_(&predictor),
      width_(predictor.settings().model.feature_dim()),
      files_(cache, predictor.preprocessor()),
      features_(cache, identity, width_ * sizeof(float)) {}

Extracted KeptFeatures::of_files(int64_t count, const std::function<Source(int64_t)>& file_at) {
  std::vector<float> rows(count * width_);
  std::vector<std::optional<uint64_t>> new_hashes(count);
  const auto load_if_new = [&](int64_t i) {
    Sample sample{file_at(i)};
    float* row = &rows[i * width_];
    if (const auto hash = files_.hash_of(sample.source); hash && features_.get(*hash, row)) return Image();
    const std::string bytes = files_.read(sample);
    if (features_.get(sample.hash, row)) return Image();
    Image image = predictor_->preprocessor().from_encoded(bytes);
    new_hashes[i] = sample.hash;
    return image;
  };
  auto [new_rows, errors] = predictor_->features({count, load_if_new});
  for (int64_t i = 0; i < count; ++i) {
    if (const auto hash = new_hashes[i]) {
      std::ranges::copy(new_rows.row(i), &rows[i * width_]);
      features_.put(*hash, &rows[i * width_]);
    }
  }
  return {{{count, width_}, std::move(rows)}, std::move(errors)};
}

}  // namespace vit
