#include "flows/frozen_pass.h"

#include <ATen/ATen.h>

#include "train/bursts.h"

namespace vit {
namespace {

int64_t row_of(const Sample& sample, std::span<const Sample> samples) {
  return std::ranges::lower_bound(samples, sample.hash, {}, &Sample::hash) - samples.begin();
}

}  // namespace

Tensor FrozenPass::features_of(std::span<const Sample> part) const {
  std::vector<int64_t> rows;
  for (const Sample& sample : part) rows.push_back(row_of(sample, samples));
  return features.index_select(0, at::tensor(rows, at::kLong));
}

FrozenPass run_frozen_pass(const Run& run, TrainingData& data, TokenLoader& tokens) {
  const TrainingContext& context = run.context;
  const DataSettings& settings = run.plan.settings.data;
  const double started = context.clock.seconds();
  FrozenPass pass{data.train};
  if (data.splits_itself) {
    pass.samples.clear();
    std::ranges::merge(data.train, data.eval, std::back_inserter(pass.samples), {}, &Sample::hash, &Sample::hash);
  }
  StageProgress progress(context, "Frozen pass", context.ranks.share_of(std::ssize(pass.samples)).count);
  pass.features = tokens.extract_features(pass.samples, progress);
  pass.throughput = {std::ssize(pass.samples), context.clock.seconds() - started};
  warn_if_overrun("the frozen pass", started, run.plan.settings.train, context);
  mark_bursts(pass.features, pass.samples, context.ranks);

  if (data.splits_itself && settings.keep_together == KeepTogether::bursts && !run.resumed_from) {
    data.train = pass.samples;
    split_automatically(data, settings);
    run.writer.write_lists();
  } else {
    for (Sample& sample : data.train) sample.burst = pass.samples[row_of(sample, pass.samples)].burst;
    for (Sample& sample : data.splits_itself ? std::span(data.eval) : std::span<Sample>())
      sample.burst = pass.samples[row_of(sample, pass.samples)].burst;
  }
  context.log.info("Frozen pass in {}; {} images to train on, {} to evaluate on",
                   format_duration(pass.throughput.seconds), data.train.size(), data.eval.size());
  return pass;
}

}  // namespace vit
