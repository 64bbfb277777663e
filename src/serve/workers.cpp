#include "serve/workers.h"

#include <algorithm>

#include "serve/exchange.h"
#include "serve/limits.h"

namespace vit::serve {
namespace {

/// Pictures that go through the model together share the fetching of its weights, but also wait for each other.
constexpr int kMostPicturesTogether = 6;

Encoded encoded(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

}  // namespace

Workers::Workers(int cores) : cores_(cores), free_cores_(cores), is_busy_(cores), called_(cores) {
  for (int index = 0; index < cores; ++index)
    threads_.emplace_back([this, index](const std::stop_token& stop) { work(stop, index); });
}

std::vector<Result> Workers::run(const Model& model, std::span<const std::string_view> pictures, int top_k,
                                 bool explains) {
  std::vector<std::future<Result>> pending;
  {
    const std::scoped_lock lock(mutex_);
    if (queue_.size() + pictures.size() > kMostPicturesWaiting)
      refuse(503, "{} pictures are waiting already; try again", queue_.size());
    for (const std::string_view picture : pictures)
      pending.push_back(queue_.emplace_back(model, picture, top_k, explains).result.get_future());
    call_next();
  }
  for (const auto& result : pending) result.wait();  // The jobs point into the request, so all end before any throws.
  std::vector<Result> results;
  for (auto& result : pending) results.push_back(result.get());
  return results;
}

size_t Workers::waiting() const {
  const std::scoped_lock lock(mutex_);
  return queue_.size();
}

/// Always the first idle worker, since each keeps its own team of threads, compiled kernels and memory.
void Workers::call_next() {
  if (queue_.empty() || free_cores_ == 0) return;
  called_[std::ranges::find(is_busy_, false) - is_busy_.begin()].notify_one();
}

Workers::Shift Workers::take_shift() {
  const auto waiting = static_cast<int>(queue_.size());
  const auto claims = waiting + static_cast<int>(std::ranges::count(is_busy_, true));
  Shift shift{.cores = std::clamp(cores_ / claims, 1, free_cores_)};
  const int most = std::clamp(waiting / cores_, 1, kMostPicturesTogether);
  do {
    shift.jobs.push_back(std::move(queue_.front()));
    queue_.pop_front();
  } while (std::ssize(shift.jobs) < most && queue_.front().model == shift.jobs[0].model);
  return shift;
}

void Workers::work(const std::stop_token& stop, int index) {
  std::unique_lock lock(mutex_);
  while (called_[index].wait(lock, stop, [this] { return !queue_.empty() && free_cores_ > 0; })) {
    Shift shift = take_shift();
    free_cores_ -= shift.cores;
    is_busy_[index] = true;
    call_next();
    lock.unlock();
    carry_out(shift);
    shift.jobs.clear();  // This may free a model that has been replaced.
    lock.lock();
    free_cores_ += shift.cores;
    is_busy_[index] = false;
  }
}

void Workers::carry_out(Shift& shift) {
  std::vector<Result> results;
  try {
    const Classifier classifier = shift.jobs[0].model->with_threads(shift.cores);
    std::vector<Picture> pictures;
    for (const Job& job : shift.jobs) pictures.emplace_back(encoded(job.picture));
    const int top_k = std::ranges::max_element(shift.jobs, {}, &Job::top_k)->top_k;
    for (Prediction& prediction : classifier.predict_batch(pictures, top_k)) {
      const Job& job = shift.jobs[results.size()];
      auto& top = prediction.top;
      top.resize(std::min<size_t>(top.size(), job.top_k));
      const bool explains = job.explains && prediction.error.empty();
      const int64_t answer = top.empty() ? 0 : top[0].index;
      results.push_back(
          {std::move(prediction), explains ? classifier.explain(encoded(job.picture), answer) : Explanation()});
    }
  } catch (...) {
    for (Job& job : shift.jobs) job.result.set_exception(std::current_exception());
    return;
  }
  for (size_t i = 0; i < results.size(); ++i) shift.jobs[i].result.set_value(std::move(results[i]));
}

}  // namespace vit::serve
