#pragma once

#include "model/forward.h"
#include "ops/backend.h"
#include "runtime/extract.h"

namespace vit {

/// Images, or tokens that some of the blocks have already seen.
struct Inputs {
  Tensor values;
  std::optional<Layout> layout;  ///< Nothing for images: uint8 [images, height, width, channels].
  int64_t first_block = 0;       ///< The one that tokens enter.

  Inputs part(Range images) const { return {values.narrow(0, images.first, images.count), layout, first_block}; }
};

/// How far through a model something goes.
enum class Stage : uint8_t { features, outputs };

/// An architecture with its weights as tensors: for training, and for a GPU.
class Model {
 public:
  using Observer = Forward<ops::Plain>::Observer;

  /// Copies the weights, and is as strict as ParameterArrays.
  Model(Architecture architecture, const Arrays& weights, c10::Device device = at::kCPU);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() = default;

  const Architecture& architecture() const { return architecture_; }
  c10::Device device() const { return weights_[0].device(); }
  const Tensor& tensor(ParameterId id) const { return weights_[id]; }

  /// The live tensors, by timm's names.
  StateDict state_dict() const;
  /// In place, since optimisers hold on to the tensors.
  void assign(const Arrays& weights);
  /// Copies of the weights from this layer up, and the way back to them.
  StateDict copy_from_layer(int64_t layer) const;
  void restore(const StateDict& copies);
  /// Makes the outputs `features * weight^T + bias`, whichever way the head is stored.
  void set_head(const Tensor& weight, const Tensor& bias);

  /// Trains everything from this layer up, and nothing below.
  void train_from_layer(int64_t layer);
  std::vector<ParameterId> trained_parameters() const;

  /// Returns use(forward), on the backend that suits the device and the pass.
  template <class Use>
  auto with_forward(const ops::Pass& pass, const Use& use, const Observer& observer = {}) const {
    const ops::BackendKind kind = backend_for(device(), pass);
    if (kind == ops::BackendKind::tuned) {
      ops::Tuned backend(weights_, pass);
      return use(Forward(architecture_, backend, observer));
    }
    const auto backend = kind == ops::BackendKind::cuda ? std::make_unique<ops::Cuda>(weights_, pass)
                                                        : std::make_unique<ops::Plain>(weights_, pass);
    return use(Forward(architecture_, *backend, observer));
  }

  Tensor outputs(const Inputs& inputs, const ops::Pass& pass, const Observer& observer = {}) const;

  /// With no gradients.
  Tensor rows_of_tokens(const Tokens<Tensor>& tokens, int64_t first_block, Stage stage, const ops::Pass& pass) const;
  int64_t width_at(Stage stage) const {
    return stage == Stage::features ? architecture_.settings.feature_dim() : architecture_.outputs;
  }

  Workload workload() const { return {architecture_.layout().tokens(), !device().is_cpu()}; }

  /// They point at this model, and keep no gradients.
  Encoders encoders(const ops::Pass& pass) const;

 private:
  Architecture architecture_;
  ops::Weights weights_;
};

}  // namespace vit
