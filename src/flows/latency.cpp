#include "flows/latency.h"

#include <ranges>

#include "flows/gpu_encoders.h"
#include "flows/starting_point.h"
#include "runtime/network.h"

namespace vit {
namespace {

constexpr int64_t kTurns = 9;
constexpr int64_t kImagesPerThread = 8;
/// Reading a file counts for no more than this share of the limit: no model could make up for huge photos.
constexpr double kMostForReading = 0.25;

}  // namespace

double median_seconds(int64_t turns, const std::function<void()>& work) {
  std::vector<double> times;
  for (int64_t turn = 0; turn < turns; ++turn) {
    const Stopwatch watch;
    work();
    times.push_back(watch.seconds());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

double LatencyMeter::seconds_of(const Settings& settings) const {
  const TrainingContext& context = problem_->context;
  const TrainingData& data = problem_->data;
  const Architecture model(settings.model, settings.preprocess, data.task->outputs());
  const Arrays weights = starting_weights(model, problem_->pretrained, *data.task, 0);
  const Network network(model, weights, context.machine.precision);
  const Encoder encoder =
      (context.machine.gpu ? upload_model(model, weights, context.machine) : network.encoders()).outputs;

  const Preprocessor preprocessor(settings.model, settings.preprocess);
  std::vector<Image> images(kImagesPerThread * context.machine.threads);
  const auto count = static_cast<double>(images.size());
  const double reading = median_seconds(3, [&] {
    parallel_for(std::ssize(images), [&](int64_t i) {
      images[i] = ImageCache(0).get(data.train[i % std::ssize(data.train)], preprocessor);
    });
  });
  const auto load = [&](int64_t i) { return images[i]; };
  const double alone = median_seconds(kTurns, [&] { extract(encoder, {1, load}); });
  const double together = median_seconds(3, [&] { extract(encoder, {std::ssize(images), load}); });
  const double from_files =
      together / count + std::min(reading / count, kMostForReading * settings.adapt.max_latency.value);
  return context.ranks.broadcast(std::max(alone, from_files));
}

int64_t LatencyMeter::largest_grid(Settings settings, const InputPlan& input) const {
  const int64_t most = input.grid_of_size(input.sizes.back());
  const int64_t least = std::min(kLeastGrid, most);
  const auto fits = [&](int64_t grid) {
    problem_->context.throw_if_stopping();
    settings.model.image_size = input.size_of_grid(grid);
    return seconds_of(settings) <= settings.adapt.max_latency.value;
  };
  const auto grids = std::views::iota(least, most + 1);
  const int64_t first_too_slow =
      least + static_cast<int64_t>(std::ranges::partition_point(grids, fits) - grids.begin());
  return first_too_slow > least ? first_too_slow - 1 : 0;
}

}  // namespace vit
