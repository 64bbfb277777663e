#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "vit/api.h"

namespace vit {

/// What a model says of a picture: one class, any number of tags, or a number.
enum class TaskKind : uint8_t { multiclass, multilabel, regression };

struct ClassProbability {
  std::string label;
  double probability = 0;
  int64_t index = 0;  ///< Among the model's classes.
};

struct Interval {
  double low = 0;
  double high = 0;
};

struct Prediction {
  /// Most probable first, unless a class's threshold makes another the answer, which then leads. Empty for regression,
  /// and if the image could not be read.
  std::vector<ClassProbability> top;
  std::string error;  ///< Why it could not.

  std::vector<ClassProbability> tags;  ///< For multilabel: those that reach their thresholds, most probable first.
  std::optional<double> value;         ///< For regression.
  std::optional<Interval> interval;    ///< Holds the truth nine times in ten; nothing if the model cannot tell.
  /// How far the picture is from those that the model was trained on; nothing if it cannot tell.
  std::optional<double> unfamiliarity;

  bool is_unfamiliar() const { return unfamiliarity.value_or(0) > 1; }
};

struct Embedding {
  std::vector<float> features;  ///< Empty if the image could not be read.
  std::string error;
};

struct Explanation {
  int64_t grid = 0;         ///< Patches across the model's input.
  std::vector<float> heat;  ///< From 0 to 1, in rows of `grid` values.
  std::string jpeg;         ///< The picture with that heat laid over it.
};

/// An explanation that was written to a file.
struct HeatMap {
  std::string file;  ///< Empty for none.
  int64_t grid = 0;
  std::vector<float> heat;
};

/// Names and values, in the order to show them. Values are JSON.
using Description = std::vector<std::pair<std::string, std::string>>;

/// What a minimum confidence keeps.
struct Threshold {
  double min_confidence = 0;
  int64_t images = 0;
  std::optional<double> accuracy;  ///< Nothing if it keeps none.
};

/// What answering a class from some probability catches, and what it costs.
struct Trade {
  std::string label;
  double threshold = 0;
  int64_t images = 0;       ///< Of that class.
  double recall = 0;        ///< The share of those that get the answer.
  double false_alarms = 0;  ///< The share of the other images that do.
};

struct ClassScore {
  std::string label;
  int64_t images = 0;
  std::optional<double> precision;  ///< Nothing if the class was never predicted.
  std::optional<double> recall;     ///< Nothing if it has no images.
  // For tags that have images.
  std::optional<double> f1;
  std::optional<double> average_precision;
};

struct Confusion {
  size_t truth = 0;  ///< Indices of classes.
  size_t guess = 0;
  int64_t images = 0;
};

/// The means are over the tags that have images.
struct TagScores {
  double mean_average_precision = 0;
  double baseline_average_precision = 0;  ///< Of a random order.
  double micro_f1 = 0;
  double macro_f1 = 0;
  double exact_match = 0;  ///< The share of images that get all their tags, and no other.
};

/// Errors are in the data's own unit.
struct NumberScores {
  double mae = 0;
  double rmse = 0;
  std::optional<double> r2;                 ///< Nothing if all the images have the same number.
  double baseline_mae = 0;                  ///< Of always answering the median.
  std::optional<double> interval_coverage;  ///< Nothing if the model gives no intervals.
};

/// Every figure counts images, not batches. Those of other tasks than the model's are 0 or empty.
struct Evaluation {
  int64_t images = 0;
  int64_t skipped = 0;
  int64_t seen_in_training = 0;
  double loss = 0;
  double accuracy = 0;
  double accuracy_low = 0;  ///< Wilson's 95% interval, widened where the images are known to come in bursts.
  double accuracy_high = 0;
  double balanced_accuracy = 0;           ///< The mean recall of the classes that have images.
  std::optional<double> unseen_accuracy;  ///< On the images that the model was not trained on.
  double baseline_accuracy = 0;           ///< Of always guessing the largest class.
  double calibration_error = 0;           ///< The mean gap between confidence and accuracy, over ten bands.
  std::vector<Threshold> thresholds;
  std::vector<ClassScore> per_class;            ///< Or for each tag.
  std::vector<std::vector<int64_t>> confusion;  ///< [true class][predicted class]; empty beyond 1,000 classes.
  std::vector<Confusion> cells;  ///< Those of that matrix that are not 0, row by row, for any number of classes.
  double balanced_low = 0;       ///< The 95% interval of the balanced accuracy.
  double balanced_high = 0;
  std::vector<Trade> rare_classes;      ///< For each, at falling thresholds.
  std::optional<TagScores> tags;        ///< For multilabel.
  std::optional<NumberScores> numbers;  ///< For regression.
  std::optional<int64_t> unfamiliar;    ///< How many images are; nothing if that was not asked, or cannot be told.
};

/// The cells off the matrix's diagonal that are not empty, largest first.
VIT_API std::vector<Confusion> commonest_confusions(const Evaluation& evaluation);

struct TrainResult {
  std::string checkpoint;
  std::vector<std::string> classes;
  int64_t train_images = 0;
  int64_t eval_images = 0;
  int64_t skipped = 0;
  int64_t steps = 0;
  /// Of `cross_validation`, or else of `evaluation`; nothing with neither, and for other tasks than multiclass.
  std::optional<double> accuracy;
  double data_share = 0;         ///< The share of the steps' time that went to preparing batches.
  double report_seconds = 0;     ///< Spent on the report, the metrics and the event file.
  double images_per_second = 0;  ///< Through the model in this process; 0 if the run was already finished.
  std::string task;
  std::string report;
  int64_t classes_scored = 0;                      ///< How many classes or tags the score covers.
  std::optional<double> cross_validated_accuracy;  ///< Of a head on the frozen backbone, in runs that fit one.
  // None of these is there if the run was already finished.
  std::optional<Evaluation> evaluation;        ///< On the evaluation images.
  std::optional<Evaluation> cross_validation;  ///< On all images, where the run could set only a few aside.
  std::vector<Trade> thresholds;               ///< Those that `train.recall` has set, on held-out training images.
  bool labels_are_guesses = false;             ///< From the classes' names.
  double predict_seconds = 0;                  ///< For one picture alone, on this machine.
  std::vector<std::string> advice;             ///< The one or two things most worth doing next, as sentences.
};

}  // namespace vit
