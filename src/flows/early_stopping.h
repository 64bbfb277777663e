#pragma once

#include "metrics/scores.h"
#include "ops/model.h"
#include "weights/tensor_file.h"

namespace vit {

/// Keeps the weights that did best on held-out images, and says when further epochs have stopped helping.
class EarlyStopping {
 public:
  /// With no patience, it is off.
  explicit EarlyStopping(int64_t patience) : patience_(patience) {}

  bool is_on() const { return patience_ > 0; }
  bool has_given_up() const { return is_on() && epochs_without_gain_ >= patience_; }

  /// Empty until an epoch has ended.
  const Arrays& best_weights() const { return best_weights_; }

  void end_epoch(const Scores& held_out, const Model& model) {
    ++epochs_without_gain_;
    if (held_out.merit <= best_merit_) return;
    best_merit_ = held_out.merit;
    best_weights_ = snapshot(model.state_dict());
    epochs_without_gain_ = 0;
  }

  void save(TensorFile& state) const {
    state.values["best_score"] = best_merit_;
    state.values["epochs_without_gain"] = epochs_without_gain_;
    add_under(state.tensors, "best/", best_weights_);
  }

  void restore(const TensorFile& state) {
    best_merit_ = state.values.at("best_score");
    epochs_without_gain_ = state.values.at("epochs_without_gain");
    for (const auto& [name, weight] : under(state.tensors, "best/")) best_weights_[name] = weight.clone();
  }

 private:
  int64_t patience_;
  int64_t epochs_without_gain_ = 0;
  std::pair<double, double> best_merit_{std::numeric_limits<double>::lowest(), 0};
  Arrays best_weights_;
};

}  // namespace vit
