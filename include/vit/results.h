#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "vit/api.h"

namespace vit {

struct ClassProbability {
  std::string label;
  double probability = 0;
  int64_t index = 0;  ///< Among the model's classes.
};

struct Prediction {
  std::vector<ClassProbability> top;  ///< Most probable first; empty if the image could not be read.
  std::string error;                  ///< Why it could not.
};

struct Embedding {
  std::vector<float> features;  ///< Empty if the image could not be read.
  std::string error;
};

struct Explanation {
  int64_t grid = 0;
  std::vector<float> heat;  ///< grid * grid values from 0 to 1, row by row over the model's input.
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

struct ClassScore {
  std::string label;
  int64_t images = 0;
  std::optional<double> precision;  ///< Nothing if the class was never predicted.
  std::optional<double> recall;     ///< Nothing if it has no images.
};

struct Confusion {
  size_t truth = 0;  ///< Indices of classes.
  size_t guess = 0;
  int64_t images = 0;
};

/// Every figure counts images, not batches.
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
  std::vector<ClassScore> per_class;
  std::vector<std::vector<int64_t>> confusion;  ///< [true class][predicted class]; empty beyond 1,000 classes.
  std::vector<Confusion> cells;  ///< Those of that matrix that are not 0, row by row, for any number of classes.
  double balanced_low = 0;       ///< The 95% interval of the balanced accuracy.
  double balanced_high = 0;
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
  std::optional<double> accuracy;  ///< Of `cross_validation`, or else of `evaluation`; nothing with neither.
  double data_share = 0;           ///< The share of the steps' time that went to preparing batches.
  double report_seconds = 0;       ///< Spent on the report, the metrics and the event file.
  double images_per_second = 0;    ///< Through the model in this process; 0 if the run was already finished.
  std::string task;
  std::string report;
  int64_t classes_scored = 0;                      ///< How many classes `accuracy` covers.
  std::optional<double> cross_validated_accuracy;  ///< Of a head on the frozen backbone, in runs that fit one.
  // Neither of these is there if the run was already finished.
  std::optional<Evaluation> evaluation;        ///< On the evaluation images.
  std::optional<Evaluation> cross_validation;  ///< On all images, where the run could set only a few aside.
};

}  // namespace vit
