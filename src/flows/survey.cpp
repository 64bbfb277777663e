#include "flows/survey.h"

#include "flows/time_limit.h"
#include "train/bursts.h"

namespace vit {

std::vector<Sample> surveyed_samples(const TrainingData& data) {
  if (!data.splits_itself) return data.train;
  std::vector<Sample> samples;
  std::ranges::merge(data.train, data.eval, std::back_inserter(samples), {}, &Sample::hash, &Sample::hash);
  return samples;
}

Throughput survey(const Problem& problem, Candidate& candidate) {
  TrainingData& data = problem.data;
  const TrainingContext& context = problem.context;
  const Settings& settings = candidate.settings();
  const double started = context.clock.seconds();
  std::vector<Sample> samples = surveyed_samples(data);
  const Tensor features = candidate.features_and_tokens(samples);
  const Throughput throughput{std::ssize(samples), context.clock.seconds() - started};
  warn_if_overrun("the frozen pass", started, settings.train, context);
  mark_bursts(features, samples, context.ranks);

  const auto take_bursts = [&](std::span<Sample> part) {
    for (Sample& sample : part) sample.burst = std::ranges::lower_bound(samples, sample.hash, {}, &Sample::hash)->burst;
  };
  if (data.splits_itself && settings.data.keep_together == KeepTogether::bursts && !problem.resumed_from) {
    data.train = std::move(samples);
    split_automatically(data, settings.data);
  } else {
    take_bursts(data.train);
    if (data.splits_itself) take_bursts(data.eval);
  }
  context.log.info("Looked at every image in {}; {}", format_duration(throughput.seconds), describe_split(data));
  return throughput;
}

}  // namespace vit
