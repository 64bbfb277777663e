#pragma once

#include "weights/array.h"

namespace vit {

/// A tensor as a file describes it. Nothing here has been checked.
struct StoredTensor {
  std::string type;  ///< As safetensors or PyTorch names it: "F32" or "FloatStorage".
  std::string_view storage;
  Array::Shape shape;
  Array::Shape strides;  ///< In elements, as is the offset. With none, it is dense and fills the storage.
  int64_t offset = 0;
};

/// Turns a file's tensors into arrays: views of the file where they are dense float32 or int8, and otherwise copies.
class TensorReader {
 public:
  /// `owner` keeps the file's bytes alive.
  TensorReader(std::shared_ptr<const void> owner, size_t file_bytes);

  Array read(const StoredTensor& tensor);

 private:
  std::shared_ptr<const void> owner_;
  int64_t elements_left_;  // To copy. Many tensors may share a storage, so a small file could ask for any amount.
};

}  // namespace vit
