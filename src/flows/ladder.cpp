#include "flows/ladder.h"

#include <ATen/ATen.h>

#include "base/error.h"
#include "flows/latency.h"
#include "flows/preparation.h"
#include "flows/size_trial.h"

namespace vit {
namespace {

/// A point of accuracy is worth about 0.02 of the error. A larger size doubles the time of training and of every
/// prediction, and training the last block makes up part of what it gains a linear head.
constexpr double kGainForNextSize = 0.03;
/// A smaller size counts as as good if it loses less than this.
constexpr double kNegligibleLoss = 0.005;
/// A head for many outputs reads fine directions, which do not carry over to another size: a trial then sees a fraction
/// of the gain, amid much noise. Each size is taken to leave this share of the error instead.
constexpr double kErrorLeftByNextSize = 0.75;
/// The sample doubles from the first to the last while the answer is in doubt.
constexpr int64_t kFirstSample = 64;
constexpr int64_t kLargestSample = 256;

/// Shares of a time limit. With the first, a pass leaves time for a long fine-tune, and any gain is worth having.
constexpr double kAmpleShare = 1.0 / 16;
constexpr double kMostShare = 0.6;

/// Of the blocks: the depths that are tried when a latency rules out the whole model.
constexpr std::array kDepthShares{1.0, 0.75, 0.5, 0.25};
/// Those are compared on so many images, with this share of them held out.
constexpr int64_t kMostToCompareOn = 3000;
constexpr double kShareToCompareBy = 0.3;

Settings resized(Settings settings, Size size) {
  settings.model.image_size = size;
  return settings;
}

Settings with_share_of_blocks(Settings settings, double share) {
  int64_t& depth = settings.model.depth;
  depth = std::max<int64_t>(1, std::llround(share * static_cast<double>(depth)));
  if (settings.adapt.blocks != kAuto) settings.adapt.blocks = std::min(*settings.adapt.blocks, depth);
  settings.train.freeze_blocks = std::min(settings.train.freeze_blocks, depth);
  return settings;
}

Settings smallest_shape(const InputPlan& input) {
  const int64_t grid = std::min(kLeastGrid, input.grid_of_size(input.sizes.back()));
  return resized(with_share_of_blocks(input.settings, kDepthShares.back()),
                 input.settings.model.image_size.value_or(input.size_of_grid(grid)));
}

class Ladder {
 public:
  Ladder(const Problem& problem, const InputPlan& input) : problem_(&problem), input_(&input) {}

  std::unique_ptr<Candidate> make(const Settings& settings) const {
    return std::make_unique<Candidate>(settings, problem_->pretrained, *problem_->data.task, 0, problem_->context);
  }

  /// Null if the survey's size is the one.
  std::unique_ptr<Candidate> better_size(const Probed& surveyed) const {
    if (!surveyed.choice.score) return nullptr;
    const Size own = surveyed.candidate->size();
    if (leaves_little_to_gain(surveyed.choice, input_->settings)) {
      const Size smallest = input_->sizes.front();
      // Decoding takes as long at any size.
      if (smallest.area() >= own.area() || share_of_time_left(*surveyed.candidate, own) > kMostShare) return nullptr;
      auto smaller = make(resized(surveyed.candidate->settings(), smallest));
      return gains(SizeTrial(*problem_, surveyed), *smaller, -kNegligibleLoss).mean > -kNegligibleLoss
                 ? std::move(smaller)
                 : nullptr;
    }
    const SizeTrial trial(*problem_, surveyed);
    std::unique_ptr<Candidate> best;
    double best_gain = 0;
    for (const Size size : input_->sizes) {
      if (size.area() <= own.area()) continue;
      const Settings settings = resized(surveyed.candidate->settings(), size);
      const double share = share_of_time_left(*surveyed.candidate, size);
      const double wanted = best_gain + (share > 0 && share < kAmpleShare ? 0 : kGainForNextSize);
      if (share > kMostShare || wanted >= trial.survey_error() || !is_quick_enough(settings)) break;
      auto larger = make(settings);
      const double expected = trial.survey_error() - kErrorLeftByNextSize * (trial.survey_error() - best_gain);
      const Estimate gain =
          problem_->data.task->outputs() >= kManyOutputs ? Estimate{expected} : gains(trial, *larger, wanted);
      // Rare classes have few witnesses, and their marks are often small, so the first doubt goes their way.
      const double benefit_of_doubt = !best && trial.weighs_rare_classes() ? gain.standard_error : 0;
      if (gain.mean + benefit_of_doubt <= wanted) break;
      best = std::move(larger);
      best_gain = gain.mean;
    }
    return best;
  }

  bool is_quick_enough(const Settings& settings) const {
    const double limit = settings.adapt.max_latency.value;
    return limit == 0 || problem_->resumed_from || LatencyMeter(*problem_).seconds_of(settings) <= limit;
  }

  /// Trades blocks for pixels within the latency.
  std::unique_ptr<Candidate> best_quick_one() const {
    const std::vector<Settings> shapes = quick_shapes();
    if (shapes.size() == 1) return make(shapes[0]);
    const std::vector<Sample>& all = problem_->data.train;
    const auto samples = std::span(all).first(std::min(std::ssize(all), kMostToCompareOn));
    std::vector<Sample> rest(samples.begin(), samples.end());
    Settings splitting = input_->settings;
    splitting.train.holdout_fraction = kShareToCompareBy;
    const std::vector<Sample> held_out = hold_out(rest, splitting);
    if (held_out.size() < kFewestHeldOut) return make(shapes[0]);

    std::unique_ptr<Candidate> best;
    double least_error = std::numeric_limits<double>::infinity();
    for (const Settings& settings : shapes) {
      if (best && share_of_time_left(*best, best->size()) > kMostShare / 2) break;
      Probed probed = probe(*problem_, make(settings), samples);
      const double error = held_out_error(probed, rest, held_out);
      problem_->context.log.detail("With {} blocks at {} px, the error on held-out images is {:.3f}",
                                   settings.model.depth, probed.candidate->size(), error);
      if (error >= least_error) break;  // Fewer blocks still would lose more.
      least_error = error;
      best = std::move(probed.candidate);
    }
    return best;
  }

 private:
  /// Tries more images while it is in doubt whether the gain is more than `wanted`.
  Estimate gains(const SizeTrial& trial, Candidate& other, double wanted) const {
    int64_t count = kFirstSample;
    Estimate gain = trial.gain_of(other, count);
    while (count < kLargestSample && std::abs(gain.mean - wanted) < gain.standard_error)
      gain = trial.gain_of(other, count *= 2);
    problem_->context.log.detail("By {} images, {} px would change the error of {:.3f} by {:+.3f} ± {:.3f}",
                                 std::min(count, std::ssize(problem_->data.train)), other.size(), trial.survey_error(),
                                 -gain.mean, gain.standard_error);
    return gain;
  }

  /// What a pass at that size would take of it; 0 with no limit.
  double share_of_time_left(Candidate& timed, Size size) const {
    const double limit = input_->settings.train.time_limit.value;
    if (limit == 0) return 0;
    const Situation now = situation_of(*problem_, timed.model(), timed.images());
    const double more_pixels = static_cast<double>(size.area()) / static_cast<double>(timed.size().area());
    const double seconds =
        now.seconds_per_image() * more_pixels * static_cast<double>(now.train_images + now.eval_images);
    return seconds / std::max(1e-3, limit - now.seconds_so_far);
  }

  /// From the deepest, each with as many pixels as the latency allows.
  std::vector<Settings> quick_shapes() const {
    const LatencyMeter meter(*problem_);
    const bool size_is_given = input_->settings.model.image_size != kAuto;
    const int64_t most = input_->grid_of_size(input_->sizes.back());
    std::vector<Settings> shapes;
    int64_t previous_grid = size_is_given ? most - 1 : 0;
    for (const double share : kDepthShares) {
      const Settings settings = with_share_of_blocks(input_->settings, share);
      const int64_t grid = meter.largest_grid(settings, *input_);
      if (grid <= previous_grid) continue;
      previous_grid = grid;
      shapes.push_back(resized(settings, settings.model.image_size.value_or(input_->size_of_grid(grid))));
    }
    if (shapes.empty()) shapes.push_back(smallest_shape(*input_));  // It kept the limit when the run began.
    return shapes;
  }

  /// With the last block trained, since a block that was not made to be the last says little until then.
  double held_out_error(const Probed& probed, std::span<const Sample> rest, std::span<const Sample> held_out) const {
    const Tensor outputs = outputs_after_training(*problem_, probed, rest, held_out);
    const Tensor errors = problem_->objective.held_out_errors(outputs, held_out, probed.samples);
    return problem_->context.ranks.broadcast(errors.mean().item<double>());
  }

  const Problem* problem_;
  const InputPlan* input_;
};

}  // namespace

void require_reachable_latency(const Problem& problem, const InputPlan& input) {
  const double limit = input.settings.adapt.max_latency.value;
  if (limit == 0 || problem.resumed_from) return;
  const Settings smallest = smallest_shape(input);
  if (const double seconds = LatencyMeter(problem).seconds_of(smallest); seconds > limit) {
    fail<UsageError>("no model predicts within {:.3g} ms here: with {} blocks at {} px, it takes {:.3g} ms",
                     1000 * limit, smallest.model.depth, *smallest.model.image_size, 1000 * seconds);
  }
}

Probed climb(const Problem& problem, const InputPlan& input, std::unique_ptr<Candidate> surveyed) {
  const Ladder ladder(problem, input);
  const std::vector<Sample>& samples = problem.data.train;
  const Settings asked = resized(input.settings, input.settings.model.image_size.value_or(surveyed->size()));
  const auto instead = [&](std::unique_ptr<Candidate> other) {
    surveyed.reset();
    return probe(problem, std::move(other), samples);
  };
  if (!ladder.is_quick_enough(asked)) {
    problem.context.log.info("The latency rules out {} blocks at {} px; a smaller model will probably be less accurate",
                             asked.model.depth, *asked.model.image_size);
    surveyed.reset();
    return instead(ladder.best_quick_one());
  }
  if (asked.model.image_size != surveyed->size() || asked.model.depth != surveyed->settings().model.depth)
    return instead(ladder.make(asked));

  Probed probed = probe(problem, std::move(surveyed), samples);
  auto better = input.sizes.size() > 1 ? ladder.better_size(probed) : nullptr;
  if (!better) return probed;
  const bool is_larger = better->size().area() > probed.candidate->size().area();
  problem.context.log.info("Looking again at {} px, {}", better->size(),
                           is_larger ? "since more detail helps" : "which is as good, and faster");
  probed = {};
  return instead(std::move(better));
}

}  // namespace vit
