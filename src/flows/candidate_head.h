#pragma once

#include "flows/fine_tune.h"
#include "flows/head.h"

namespace vit {

/// Gives the chosen candidate its head: linear, or with the last block trained where that can gain.
class CandidateHead {
 public:
  /// Both must outlive it.
  CandidateHead(const Problem& problem, const Probed& probed);

  /// What a fine-tune starts from, and has to beat.
  const Baseline& baseline();

  /// If there is no better model: fills in the outcome, with as little work as the head's kind allows. The model must
  /// be as this left it.
  void finish(Outcome& outcome);

  Diagnosis diagnose() const;

 private:
  bool should_train_last_block() const;
  std::pair<LinearHead, Baseline> linear_baseline() const;
  StateDict last_layers() const;
  bool train_last_block();
  void fit_linear();
  HeldOut predict_out_of_fold() const;
  std::optional<Scores> cross_validate() const;

  const Problem* problem_;
  const Probed* probed_;
  Model* model_;
  const Settings* settings_;
  StateDict pretrained_layers_;
  std::optional<LinearHead> linear_;  // Nothing if the last block was trained.
  std::optional<Baseline> baseline_;
  double seconds_to_train_ = 0;
  double gain_ = 0;  // Of the last block, on the held-out images.
};

/// Whether enough images would be held out to tell two models apart.
bool can_validate(const Problem& problem, const Settings& settings);

}  // namespace vit
