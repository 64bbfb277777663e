#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "vit/error.h"
#include "vit/options.h"
#include "vit/results.h"

namespace vit {

struct LoadOptions {
  /// A checkpoint or weights file, a run folder, a model folder or a hub name; by default the latest run.
  std::string model;
  ConfigOptions config;  ///< What the file does not say, another image size, or how to read evaluation data.
  RuntimeOptions runtime;
  ProgressCallback on_progress;  ///< For downloads and evaluation.
};

/// Names and values, in the order to show them. Values are JSON.
using Description = std::vector<std::pair<std::string, std::string>>;

/// A trained model with its preprocessing. Its methods are safe to call from several threads at once.
class Classifier {
 public:
  explicit Classifier(const LoadOptions& options);

  const std::vector<std::string>& classes() const;
  Description describe() const;

  /// One result per path, in order. An unreadable image gets an error instead of stopping the rest.
  std::vector<Prediction> predict(std::span<const std::string> paths, int top_k = 1) const;

  /// The features that the head reads.
  std::vector<Embedding> embed(std::span<const std::string> paths) const;
  int64_t feature_count() const;

  /// Scores labelled data, or with none the run's own evaluation split. `split` is train, val, test or empty.
  Evaluation evaluate(const std::string& data = "", const std::string& split = "") const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// The images in a folder or an archive, in sorted order; anything else comes back as it is.
std::vector<std::string> find_images(const std::string& path);

/// The device, precision and kernels that these options choose on this machine.
Description describe_machine(const RuntimeOptions& options);

/// Whether there is a run for an empty LoadOptions::model to mean.
bool has_latest_run();

}  // namespace vit
