#pragma once

#include <map>
#include <memory>

#include "vit/error.h"
#include "vit/options.h"
#include "vit/picture.h"
#include "vit/results.h"

namespace vit {

struct LoadOptions {
  /// A checkpoint or weights file, a run folder, a model folder or a hub name; by default the latest run.
  std::string model;
  ConfigOptions config;  ///< What the file does not say, another image size, or how to read evaluation data.
  RuntimeOptions runtime;
  ProgressCallback on_progress;  ///< For downloads and evaluation.
  LogCallback on_log;
  /// By class or tag, the probability from which it is answered, in place of the model's own.
  std::map<std::string, double> thresholds;
  /// Loads from a copy in memory, which is slower, but safe from a program that overwrites the file just then.
  bool copy_file = false;
  /// Classes to guess by their names alone. The model is then an image-text model; by default `data.guesser`.
  std::vector<std::string> classes;
  /// For a caller that needs classes, and not their exact probabilities. With the precision `auto` on a CPU, pictures
  /// are predicted in int8, and only the close calls again in the usual precision.
  bool int8_first = false;
};

struct EvaluateOptions {
  std::string data;     ///< Labelled images; by default the run's own evaluation split.
  std::string split;    ///< train, val or test; by default the last of them that the data has.
  std::string report;   ///< A page to write; empty for none.
  std::string command;  ///< Shown on that page.
};

/// An image to answer for.
struct Input {
  std::string path;
  std::string name;  ///< As a list spells it; otherwise the path again.
};

enum class ExportFormat : uint8_t { onnx, safetensors, hf, compact };

/// A trained model with its preprocessing. Its methods are safe to call from several threads at once, and copies share
/// the model. Once loaded, it goes on predicting whatever becomes of its file.
class VIT_API Classifier {
 public:
  explicit Classifier(const LoadOptions& options);
  explicit Classifier(const std::string& model);

  /// The threads that each call uses, and a copy whose calls use another number.
  int threads() const;
  Classifier with_threads(int count) const;

  TaskKind task() const;
  /// Or its tags, or the name of its number.
  const std::vector<std::string>& classes() const;
  /// How its training data spelled those; empty if by the same names.
  const std::vector<std::string>& data_labels() const;
  /// Whether predictions have an unfamiliarity.
  bool tells_unfamiliar() const;
  Description describe() const;
  /// After what describe_machine says of where it runs.
  Description describe_with_machine() const;

  /// The `top_k` likeliest classes. Throws Error if the picture cannot be read.
  Prediction predict(const Picture& picture, int top_k = 1) const;

  /// Faster than one at a time. One result for each picture, in order; an unreadable one gets an error in its result.
  std::vector<Prediction> predict_batch(const std::vector<Picture>& pictures, int top_k = 1) const;

  /// How many pictures a batch needs to keep every thread busy.
  int64_t ample_batch_size() const;

  /// The features that the head reads, likewise.
  std::vector<Embedding> embed_batch(const std::vector<Picture>& pictures) const;
  int64_t feature_count() const;

  /// Where in the picture the evidence for a class lies. Throws Error if the picture cannot be read.
  Explanation explain(const Picture& picture, int64_t class_index) const;

  /// Explains the first class or tag, or the number, of each file that has a prediction, as `folder`/NAME-HASH.jpg.
  std::vector<HeatMap> write_heat_maps(const std::vector<std::string>& paths,
                                       const std::vector<Prediction>& predictions, const std::string& folder) const;

  Evaluation evaluate(const EvaluateOptions& options) const;

  /// Throws UsageError, with a format that can, if this one cannot express the model. The weights are int8 if the
  /// classifier was loaded with that precision. Otherwise they are fp32, or in a compact file by default bf16.
  void export_to(const std::string& path, ExportFormat format) const;

  /// The images in a folder or an archive, in sorted order; anything else comes back as it is.
  std::vector<std::string> find_images(const std::string& path) const;

  /// Likewise, and for a list file the images of its rows, in its order.
  std::vector<Input> find_inputs(const std::string& path) const;

  /// Throws UsageError if `path` lies among the model's training data, or in a folder that `inputs` name.
  void require_outside_data(const std::string& path, const std::vector<std::string>& inputs = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
  int threads_ = 0;
};

/// The device, precision and kernels that these options choose on this machine.
VIT_API Description describe_machine(const RuntimeOptions& options);

/// Makes a folder for write_heat_maps. Throws UsageError if it would be among the images that `inputs` name.
VIT_API void make_heat_map_folder(const std::string& folder, const std::vector<std::string>& inputs);

/// Whether there is a run for an empty LoadOptions::model to mean.
VIT_API bool has_latest_run();

}  // namespace vit
