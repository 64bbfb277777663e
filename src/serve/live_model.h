#pragma once

#include "serve/metrics.h"
#include "serve/workers.h"

namespace vit::serve {

/// The model that a file holds. When the file is replaced, so is the model, once the new one has shown that it works.
class LiveModel {
 public:
  /// `metrics` must outlive it.
  LiveModel(LoadOptions options, Metrics& metrics);

  /// A request takes it once, and so gets all its answers from one model.
  Model current() const;

 private:
  /// Changes when a file is written to or replaced.
  using Version = std::array<int64_t, 4>;

  static Version version_of(const std::string& file);
  void watch(const std::stop_token& stop, Version loaded);
  void reload();

  LoadOptions options_;
  Metrics* metrics_;
  mutable std::mutex mutex_;
  Model model_;
  std::jthread watcher_;
};

}  // namespace vit::serve
