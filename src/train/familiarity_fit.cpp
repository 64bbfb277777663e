#include "train/familiarity_fit.h"

#include <ATen/ATen.h>

#include <ranges>

#include "base/parallel.h"
#include "dataset/split.h"
#include "ops/backend.h"

namespace vit {
namespace {

constexpr int64_t kFolds = 5;
/// Added to every variance, as a share of their mean, because the small ones are poorly estimated.
constexpr double kShrinkage = 0.1;
/// Of the held-out images, this share is familiar. A few among any training images are strays.
constexpr double kFamiliarShare = 0.99;
/// The threshold is this much further out, since new photos vary more than those of one collection do.
constexpr double kAllowance = 1.1;

/// Distances from one Gaussian.
struct Whitener {
  explicit Whitener(const Tensor& unit) : mean(unit.mean(0)) {
    const Tensor centred = unit - mean;
    Tensor covariance = at::mm(centred.t(), centred).to(at::kDouble) / unit.size(0);
    covariance.diagonal() += kShrinkage * covariance.diagonal().mean() + 1e-8;
    const Tensor identity = at::eye(unit.size(1), at::kDouble);
    matrix = at::linalg_solve_triangular(at::linalg_cholesky(covariance), identity, /*upper=*/false).to(at::kFloat);
  }

  Tensor distances(const Tensor& unit) const { return at::linear(unit - mean, matrix).norm(2, 1); }

  Tensor mean;
  Tensor matrix;
};

/// Whole families are dealt out in turn, unless there is only one.
Tensor folds_of(std::span<const Sample> samples) {
  const Tensor keys = tensor_of(Array(family_keys(samples) | std::ranges::to<std::vector<int64_t>>()));
  const Tensor families = std::get<1>(at::_unique(keys, /*sorted=*/true, /*return_inverse=*/true));
  return (families.any().item<bool>() ? families : at::arange(keys.size(0))) % kFolds;
}

}  // namespace

std::optional<Familiarity> fit_familiarity(const Tensor& features, std::span<const Sample> samples,
                                           const Tensor& unseen_features) {
  if (samples.size() < 2) return std::nullopt;
  const Tensor unit = ops::Backend::unit_length(features);
  const Tensor folds = folds_of(samples);
  std::vector<Tensor> parts(kFolds);
  parallel_for(kFolds, [&](int64_t fold) {
    parts[fold] = Whitener(unit.index({folds != fold})).distances(unit.index({folds == fold}));
  });
  const Tensor held_out = at::cat(parts);
  const Whitener whole(unit);
  double threshold = kAllowance * held_out.quantile(kFamiliarShare).item<double>();
  if (unseen_features.defined()) {
    // They are too few for so high a quantile of their own.
    constexpr double kComparedAt = 0.9;
    const Tensor unseen = whole.distances(ops::Backend::unit_length(unseen_features));
    threshold *= std::max(1.0, (unseen.quantile(kComparedAt) / held_out.quantile(kComparedAt)).item<double>());
  }
  const Tensor whitening = whole.matrix / std::max(threshold, 1.0);  // Equal images have no distance at all.
  return Familiarity{array_of(whitening.contiguous()), array_of(-at::mv(whitening, whole.mean))};
}

}  // namespace vit
