#pragma once

#include "model/layers.h"
#include "ops/tensors.h"
#include "runtime/machine.h"

// The backends for model/forward.h that have gradients. Tokens are fp32 [images, tokens, width].

namespace vit::ops {

enum class BackendKind : uint8_t { plain, tuned, cuda };

/// How one forward pass runs.
struct Pass {
  Precision precision = Precision::fp32;  ///< Not int8.
  /// One random key per image when training. Without them there is no dropout.
  std::vector<uint64_t> noise_keys;
  std::optional<BackendKind> backend;  ///< Nothing for the device's own.
};

inline BackendKind backend_for(c10::Device device, const Pass& pass) {
  return pass.backend.value_or(device.is_cpu() ? BackendKind::tuned : BackendKind::cuda);
}

/// What the products take.
at::ScalarType type_of(Precision precision);

/// The tuned backend's copies of a weight matrix, renewed when the weight changes.
struct PackedCopies;
/// What the CUDA backend keeps on the device beside the weights.
struct DeviceCopies;

/// A model's parameters, by ParameterId: fp32, with convolutions' kernels channels last.
class Weights {
 public:
  Weights();

  ParameterId add(Tensor tensor);
  std::span<const Tensor> all() const { return tensors_; }

  const Tensor& operator[](ParameterId id) const { return tensors_.at(id); }
  /// Undefined for none.
  Tensor optional(std::optional<ParameterId> id) const { return id ? tensors_.at(*id) : Tensor(); }
  PackedCopies& packed_copies(ParameterId id) const { return *packed_.at(id); }
  DeviceCopies& device_copies() const { return *on_device_; }

  // For model/derived.h.
  static Tensor concatenate(const std::vector<Tensor>& parts, int64_t axis);
  static Tensor pad(const Tensor& tensor, int64_t axis, int64_t before, int64_t after);

 private:
  std::vector<Tensor> tensors_;
  std::vector<std::shared_ptr<PackedCopies>> packed_;
  std::shared_ptr<DeviceCopies> on_device_;
};

/// To be called after writing to a weight behind autograd's back, as fused optimisers do.
void mark_changed(const Tensor& weight);

/// What follows the blocks is too little work to tune, so all backends leave it to ATen.
class Backend {
 public:
  using Value = Tensor;

  Backend(const Weights& all_weights, const Pass& this_pass) : weights(&all_weights), pass(&this_pass) {}
  virtual ~Backend() = default;

  virtual Tensor norm(const Tensor& x, const Norm& layer) const;
  static Tensor first_tokens(const Tokens<Tensor>& x, int64_t count);
  static Tensor patch_mean(const Tokens<Tensor>& x);
  static Tensor side_by_side(const Tensor& left, const Tensor& right);
  static Tensor unit_length(const Tensor& x);
  Tensor head(const Tensor& features, const Head& layer) const;

 protected:
  static void check_images(const Tensor& images, const PatchEmbedding& layer);
  static void check_tokens(const char* operation, const Tokens<Tensor>& x, int64_t width);

  const Weights* weights;
  const Pass* pass;
};

/// ATen's own operations, on the CPU. This is the specification of every other backend.
class Plain : public Backend {
 public:
  using Backend::Backend;

  Tensor embed(const Tensor& images, const PatchEmbedding& layer) const;
  Tensor attention(const Tokens<Tensor>& x, const Attention& layer) const;
  Tensor mlp(const Tokens<Tensor>& x, const Mlp& layer) const;

 protected:
  /// Products run in the pass's precision; everything else stays fp32.
  Tensor lowered(const Tensor& tensor) const;

  virtual Tensor standardized(const Tensor& images, const PatchEmbedding& layer) const;
  /// To [images, patches, width].
  virtual Tensor project_patches(const Tensor& x, const PatchEmbedding& layer) const;
  /// Channels last, in and out.
  Tensor convolve(const Tensor& x, const Linear& layer, int64_t stride, int64_t padding) const;
  virtual Tensor linear(const Tensor& x, const Linear& layer) const;
  virtual Tensor norm_for_product(const Tensor& x, const Norm& layer) const { return norm(x, layer); }
  /// All [images, heads, tokens, head size].
  virtual Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const Attention& layer) const;
  virtual Tensor drop(const Tensor& x, const Dropout& dropout) const;
  virtual Tensor add_branch(const Tensor& x, Tensor value, const Branch& branch) const;
};

/// The same layers in fewer launches, with nothing sent from the host, so that a CUDA graph can hold a pass. It draws
/// its own dropout masks.
class Cuda : public Plain {
 public:
  /// Renews the lowered copies of the weights that have changed.
  Cuda(const Weights& all_weights, const Pass& this_pass);

 private:
  Tensor standardized(const Tensor& images, const PatchEmbedding& layer) const override;
  Tensor project_patches(const Tensor& x, const PatchEmbedding& layer) const override;
  Tensor linear(const Tensor& x, const Linear& layer) const override;
  Tensor norm_for_product(const Tensor& x, const Norm& layer) const override;
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const Attention& layer) const override;
  Tensor drop(const Tensor& x, const Dropout& dropout) const override;
  Tensor add_branch(const Tensor& x, Tensor value, const Branch& branch) const override;

  Tensor lowered_weight(std::optional<ParameterId> id) const;
};

/// The kernels, joined to autograd. For the CPU.
class Tuned : public Backend {
 public:
  using Backend::Backend;

  Tensor embed(const Tensor& images, const PatchEmbedding& layer) const;
  Tensor embed_and_attend(const Tensor& images, const PatchEmbedding& embedding, const Attention& layer) const;
  Tensor attention(const Tokens<Tensor>& x, const Attention& layer) const;
  Tensor mlp(const Tokens<Tensor>& x, const Mlp& layer) const;
  /// With no gradient it is the runtime's to the bit, so that training and embedding can share their features.
  Tensor norm(const Tensor& x, const Norm& layer) const override;
};

}  // namespace vit::ops
