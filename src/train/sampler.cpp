#include "train/sampler.h"

#include <unordered_set>

#include "base/parallel.h"
#include "base/random.h"

namespace vit {

std::vector<int64_t> epoch_order(std::span<const Sample> samples, const TrainSettings& settings, int64_t epoch) {
  Random random(stream_key(settings.seed, Purpose::shuffle, epoch));
  std::vector<int64_t> order = random.permutation(std::ssize(samples));
  if (!settings.balance_classes) return order;

  // The strata take turns, and each goes through all its images before it repeats one.
  std::map<int64_t, std::vector<int64_t>> by_stratum;
  for (const int64_t i : order) by_stratum[samples[i].stratum].push_back(i);
  auto turn = std::next(by_stratum.begin(), epoch % std::ssize(by_stratum));
  size_t drawn = 0;
  for (const int64_t place : random.permutation(std::ssize(samples))) {
    order[place] = turn->second[drawn++ / by_stratum.size() % turn->second.size()];
    if (++turn == by_stratum.end()) turn = by_stratum.begin();
  }
  return order;
}

Sampler::Sampler(std::span<const Sample> samples, const TrainSettings& settings)
    : samples_(samples),
      settings_(&settings),
      steps_per_epoch_(ceil_div(std::ssize(samples), *settings.batch_size)),
      held_out_(samples.size()) {}

void Sampler::hold_out(std::span<const Sample> held_out) {
  std::unordered_set<uint64_t> hashes;
  for (const Sample& sample : held_out) hashes.insert(sample.hash);
  for (size_t i = 0; i < samples_.size(); ++i) held_out_[i] = hashes.contains(samples_[i].hash);
  ordered_epoch_.reset();
}

std::vector<Sample> Sampler::examples_of(int64_t step) {
  if (const int64_t epoch = step / steps_per_epoch_; ordered_epoch_ != epoch) {
    order_ = epoch_order(samples_, *settings_, epoch);
    std::erase_if(order_, [&](int64_t i) { return held_out_[i]; });
    ordered_epoch_ = epoch;
  }
  const int64_t first = step % steps_per_epoch_ * *settings_->batch_size;
  std::vector<Sample> examples;
  for (int64_t i = first; i < std::min(first + *settings_->batch_size, std::ssize(samples_)); ++i)
    examples.push_back(samples_[order_[i % std::ssize(order_)]]);
  return examples;
}

}  // namespace vit
