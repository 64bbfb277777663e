#pragma once

#include "flows/candidate.h"
#include "flows/problem.h"
#include "train/cross_validation.h"
#include "train/loop.h"
#include "train/token_loader.h"

// The head of an adapted model: a linear map of the frozen features, and then the last block trained along with it.

namespace vit {

/// A candidate that has seen some of the training images, and what cross-validation says of a linear head on it.
struct Probed {
  std::unique_ptr<Candidate> candidate;
  std::span<const Sample> samples;
  Tensor features;  ///< [samples, width]
  HeadChoice choice;
  HeldOut out_of_fold;

  /// `part` has some of the samples.
  Tensor features_of(std::span<const Sample> part) const;
  /// Of a linear head.
  Calibration calibration(const Objective& objective) const;
  LinearHead fit(const Objective& objective, std::span<const Sample> part) const;
};

/// `samples` are in the order of their hashes, and must outlive the result.
Probed probe(const Problem& problem, std::unique_ptr<Candidate> candidate, std::span<const Sample> samples);

/// Trains the candidate's last block and linear map on its kept tokens. It is quick and repeats exactly, so it saves
/// nothing.
class HeadTraining {
 public:
  /// It passes over `held_out`, which `start` has not seen either. The references must outlive it.
  HeadTraining(const Problem& problem, const Probed& probed, const LinearHead& start, std::span<const Sample> held_out);

  /// Until that share of the steps has been taken.
  void run_to(double share);
  Tensor held_out_outputs() const;
  void release_held_out() { sampler_.hold_out({}); }

 private:
  const TrainingContext* context_;
  Model* model_;
  std::span<const Sample> held_out_;
  TrainSettings settings_;
  TokenLoader tokens_;
  Sampler sampler_;
  TrainingLoop loop_;
  int64_t steps_;
};

/// For `held_out`, from a head that is trained on `rest`. The model is left as it was.
Tensor outputs_after_training(const Problem& problem, const Probed& probed, std::span<const Sample> rest,
                              std::span<const Sample> held_out);

}  // namespace vit
