#include "flows/size_trial.h"

#include <ATen/ATen.h>

#include "dataset/split.h"

namespace vit {
namespace {

constexpr int64_t kFolds = 4;
/// Added to the root of an image's error, so that one without any has a chance too: it may go wrong at the other size.
constexpr double kLeastInterest = 0.15;

}  // namespace

SizeTrial::SizeTrial(const Problem& problem, const Probed& surveyed)
    : problem_(&problem),
      surveyed_(&surveyed),
      targets_(problem.objective.targets_of(surveyed.samples)),
      calibration_(surveyed.calibration(problem.objective)),
      importance_(problem.objective.importance(surveyed.samples, surveyed.samples)),
      heads_(kFolds) {
  const std::span<const Sample> samples = surveyed.samples;
  const int64_t seed = surveyed.candidate->settings().train.seed;
  const std::vector<int64_t> folds = assign_folds(samples, kFolds, stream_key(seed, Purpose::folds, kFolds));
  folds_ = at::tensor(folds);
  parallel_for(kFolds, [&](int64_t fold) {
    std::vector<Sample> others;
    for (size_t i = 0; i < samples.size(); ++i) {
      if (folds[i] != fold) others.push_back(samples[i]);
    }
    heads_[fold] = surveyed.fit(problem.objective, others);
  });
  errors_ = errors_of(surveyed.features, at::arange(std::ssize(samples)));
  interest_ = errors_.sqrt() + kLeastInterest;

  // Each image draws its own lot, so that the sample stays much the same when photos are added.
  std::vector<float> lots;
  for (const Sample& sample : samples)
    lots.push_back(static_cast<float>(1 - Random(stream_key(seed, Purpose::trial, sample.hash)).uniform()));
  priorities_ = interest_ / at::tensor(lots);
  problem.context.ranks.broadcast(priorities_.data_ptr(), static_cast<int64_t>(priorities_.nbytes()));
}

double SizeTrial::survey_error() const { return problem_->context.ranks.broadcast(errors_.mean().item<double>()); }

bool SizeTrial::weighs_rare_classes() const { return importance_.ne(1).any().item<bool>(); }

/// Priority sampling (Duffield, Lund and Thorup, 2007), whose weights leave the mean unbiased.
Estimate SizeTrial::gain_of(Candidate& other, int64_t count) const {
  const int64_t total = priorities_.size(0);
  const auto [priorities, order] = priorities_.sort(/*stable=*/true, 0, /*descending=*/true);
  const Tensor rows = order.slice(0, 0, count);
  const double threshold = count < total ? priorities[count].item<double>() : 0;
  const Tensor weights = (threshold / interest_.index_select(0, rows)).clamp_min(1);

  std::vector<Sample> tried;
  for (const int64_t row : std::span(rows.const_data_ptr<int64_t>(), rows.numel()))
    tried.push_back(surveyed_->samples[row]);
  const Tensor features = other.features_and_tokens(tried, fmt::format("Trying {} px", other.size()));
  // Another size shifts all features alike, which a head of its own would allow for.
  const Tensor shift = at::mv((features - surveyed_->features.index_select(0, rows)).t(), weights) / weights.sum();
  const Tensor gains = errors_.index_select(0, rows) - errors_of(features - shift, rows);
  const double mean = (weights * gains).sum().item<double>() / static_cast<double>(total);
  const double error = (weights * (gains - mean)).norm().item<double>() / static_cast<double>(total);
  return problem_->context.ranks.broadcast(Estimate{mean, error});
}

/// `features` are of the samples in `rows`.
Tensor SizeTrial::errors_of(const Tensor& features, const Tensor& rows) const {
  const Tensor folds = folds_.index_select(0, rows).unsqueeze(1);
  Tensor outputs = heads_[0].outputs(features);
  for (int64_t fold = 1; fold < kFolds; ++fold)
    outputs = at::where(folds == fold, heads_[fold].outputs(features), outputs);
  return problem_->objective.errors(outputs, targets_.index_select(0, rows), calibration_) *
         importance_.index_select(0, rows);
}

}  // namespace vit
