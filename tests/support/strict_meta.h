#pragma once

#include <torch/library.h>

namespace vit::test {

/// While it lives, the `meta` device has every operation, and refuses CPU tensors among the arguments as a GPU would.
/// By itself LibTorch does neither: Python supplies most of those kernels.
class StrictMeta {
 public:
  StrictMeta();

 private:
  torch::Library kernels_{torch::Library::IMPL, "aten", c10::DispatchKey::Meta, __FILE__, __LINE__};
};

}  // namespace vit::test
