#pragma once

#include <optional>

#include "vit/error.h"
#include "vit/options.h"

namespace vit {

/// A run, as far as its folder tells of it.
struct RunSummary {
  std::string folder;
  std::string data;
  std::string recipe;  ///< In words, such as "dinov2-small, 154 px".
  bool finished = false;
  bool is_latest = false;
  int64_t train_images = 0;
  std::string score_name;  ///< The key that `vit eval --json` has for it; empty if there is no score.
  double score = 0;
  std::optional<double> train_seconds;  ///< Of the command that finished it.
  std::optional<double> predict_seconds;
  int64_t model_bytes = 0;
};

/// Those in `folder`, oldest first. One that cannot be read is left out, with a warning.
VIT_API std::vector<RunSummary> list_runs(const std::string& folder = "runs", const LogCallback& on_log = {});

}  // namespace vit
