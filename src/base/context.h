#pragma once

#include <mutex>

#include "base/log.h"
#include "vit/error.h"

namespace vit {

/// How long work reaches whoever asked for it. Any part may be empty.
struct Context {
  Log log;
  ProgressCallback on_progress;
  std::function<bool()> should_stop;

  bool stopping() const { return should_stop && should_stop(); }
  void throw_if_stopping() const {
    if (stopping()) throw Stopped("stopped");
  }
  void report(const Progress& progress) const {
    if (on_progress) on_progress(progress);
  }
};

/// Counts a stage's work from several threads, and ends it with Stopped on request.
class StageProgress {
 public:
  StageProgress(const Context& context, std::string stage, int64_t total)
      : context_(&context), progress_{std::move(stage), 0, total} {}

  void advance(int64_t count) {
    const std::scoped_lock lock(mutex_);
    context_->throw_if_stopping();
    progress_.done += count;
    context_->report(progress_);
  }

 private:
  const Context* context_;
  Progress progress_;
  std::mutex mutex_;
};

}  // namespace vit
