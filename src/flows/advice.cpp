#include "flows/advice.h"

#include <fmt/ranges.h>

#include <cmath>

#include "base/files.h"
#include "base/text.h"
#include "report/headline.h"

namespace vit {
namespace {

constexpr size_t kMostAdvice = 2;
/// A smaller difference between two scores is mostly chance.
constexpr double kClearGain = 0.015;
/// Of the training images. Fewer wrong labels cost a model next to nothing.
constexpr double kManyDoubted = 0.02;
constexpr int64_t kFewestDoubted = 4;
constexpr double kRareClassFound = 0.9;
constexpr double kManyFalseAlarms = 0.2;
constexpr double kWideInterval = 0.25;

using Advice = std::optional<std::string>;

std::string path_word(const std::string& path) {
  std::error_code error;
  return shell_word(is_inside(path, fs::current_path(error)) ? fs::proximate(path, error).string() : path);
}

Advice check_guesses(const DataSettings& data) {
  if (data.guess.empty()) return std::nullopt;
  return fmt::format("Check some of the guesses, and train on your answers: vit label {} --classes {} --guess",
                     path_word(data.path), shell_word(fmt::to_string(fmt::join(data.guess, ","))));
}

Advice catch_rare_class(const TrainResult& result) {
  for (const Trade& trade : result.thresholds) {
    if (trade.false_alarms >= kManyFalseAlarms)
      return fmt::format(
          "For fewer false alarms, add images of `{}`, crop the images to where it shows, or ask for less --recall",
          trade.label);
  }
  const Evaluation* scores = headline_of(result);
  if (scores == nullptr || !result.thresholds.empty()) return std::nullopt;
  for (const Trade& rare : scores->rare_classes) {
    if (std::ranges::find(scores->per_class, rare.label, &ClassScore::label)->recall >= kRareClassFound) continue;
    return fmt::format("To miss fewer of `{}`, at the cost of false alarms, train again with --recall {}", rare.label,
                       shell_word(rare.label + "=0.9"));
  }
  return std::nullopt;
}

Advice review_labels(const DataSettings& data, const Diagnosis& diagnosis, const TrainResult& result) {
  if (diagnosis.doubted_labels < kFewestDoubted ||
      static_cast<double>(diagnosis.doubted_labels) < kManyDoubted * static_cast<double>(result.train_images))
    return std::nullopt;
  return fmt::format(
      "Some training images look like another class than their label. Review them: vit label {} --labels "
      "reviewed.csv",
      path_word(data.path));
}

Advice add_images(const Settings& settings, const Diagnosis& diagnosis, const TrainResult& result) {
  if (settings.adapt.enabled && !diagnosis.score)
    return "Add images: there are too few to tell how good the model is. Ten of each class is a start";
  const Evaluation* scores = headline_of(result);
  if (scores != nullptr && scores->accuracy_high - scores->accuracy_low > kWideInterval)
    return "Add images, of other scenes than these: there are too few distinct ones to trust the score";
  if (!diagnosis.score || !diagnosis.score_with_half) return std::nullopt;
  const double lost_with_half = *diagnosis.score - *diagnosis.score_with_half;
  if (lost_with_half < kClearGain) return std::nullopt;
  return fmt::format("Add images{}: a trial with half as many scored {:.1f} points lower",
                     scores != nullptr && weakest_line(*scores) ? ", first of the weakest classes" : "",
                     100 * lost_with_half);
}

Advice give_time(const Settings& settings, const Diagnosis& diagnosis, const TrainResult& result) {
  if (const auto seconds = diagnosis.seconds_that_would_help)
    return fmt::format("It was still improving when it ended; try --time-limit {:.0f}m", std::ceil(*seconds / 60));
  if (result.steps > 0 || settings.train.time_limit.value > 0 || diagnosis.gain_of_last_block < kClearGain)
    return std::nullopt;
  return fmt::format(
      "Training the model's last layers gained {:.1f} points, so training more of them may gain more: try --epochs 5",
      100 * diagnosis.gain_of_last_block);
}

Advice start_pretrained(const Settings& settings) {
  if (!settings.model.pretrained.empty()) return std::nullopt;
  return "This run started from nothing. With no --config, it starts from a pretrained model, which is usually far "
         "more accurate";
}

Advice study_mistakes(const Diagnosis& diagnosis) {
  if (!diagnosis.score_with_half) return std::nullopt;
  return "Look at the mistakes in the report. More images like these would change little: a trial with half as many "
         "did about as well";
}

}  // namespace

std::vector<std::string> advise(const Settings& settings, const Diagnosis& diagnosis, const TrainResult& result) {
  std::vector<Advice> all{check_guesses(settings.data)};
  if (!result.labels_are_guesses) {
    const Advice more_images = add_images(settings, diagnosis, result);
    all = {catch_rare_class(result),
           review_labels(settings.data, diagnosis, result),
           more_images,
           give_time(settings, diagnosis, result),
           start_pretrained(settings),
           more_images ? std::nullopt : study_mistakes(diagnosis)};
  }
  all.emplace_back(
      fmt::format("Try it on new pictures: vit predict FOLDER --model {0}, or in a browser: vit serve --model {0}",
                  shell_word(fs::path(result.checkpoint).parent_path().string())));
  std::vector<std::string> advice;
  for (const Advice& each : all) {
    if (each && advice.size() < kMostAdvice) advice.push_back(printable(*each));
  }
  return advice;
}

}  // namespace vit
