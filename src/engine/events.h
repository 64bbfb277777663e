#pragma once

#include <map>
#include <mutex>

#include "config/settings.h"
#include "engine/scores.h"
#include "vit/error.h"
#include "vit/options.h"
#include "vit/results.h"

namespace vit {

/// Named figures by training step.
using History = std::map<int64_t, std::map<std::string, double>>;

/// An image as the model gets it in training.
struct TrainingView {
  Image image;
  std::string label;
};

/// What is known of a run so far.
struct RunRecord {
  std::string folder;
  Settings settings;
  std::string runtime;
  TrainResult result;
  History history;
  std::optional<Scores> scores;  ///< Of the latest evaluation.
  std::vector<TrainingView> views;
  bool finished = false;
  bool stopped = false;
};

/// How the engine reaches its observers. Any of these may be empty.
struct Events {
  ProgressCallback on_progress;
  std::function<void(const RunRecord&)> on_record;
  std::function<bool()> should_stop;

  bool stopping() const { return should_stop && should_stop(); }
  void throw_if_stopping() const {
    if (stopping()) throw Stopped("stopped");
  }
};

/// Counts a stage's work from several threads, and ends it with Stopped on request.
class StageProgress {
 public:
  StageProgress(const Events& events, std::string stage, int64_t total)
      : events_(&events), progress_{std::move(stage), 0, total} {}

  void advance(int64_t count) {
    const std::scoped_lock lock(mutex_);
    events_->throw_if_stopping();
    progress_.done += count;
    if (events_->on_progress) events_->on_progress(progress_);
  }

 private:
  const Events* events_;
  Progress progress_;
  std::mutex mutex_;
};

}  // namespace vit
