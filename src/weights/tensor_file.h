#pragma once

#include <nlohmann/json.hpp>
#include <set>

#include "base/files.h"
#include "config/fields.h"
#include "weights/array.h"

namespace vit {

/// Tensors and plain values. A `/` in a tensor's name stands for a nested dictionary.
struct TensorFile {
  Json values = Json::object();
  Arrays tensors;
};

/// Reads a PyTorch archive or a safetensors file, by its content. Tensors may be views of the mapped file. Errors give
/// the cause alone.
TensorFile read_tensor_file(const std::shared_ptr<const MappedFile>& file);

/// The same, with the path in any error.
TensorFile read_tensor_file(const fs::path& path);

/// Atomically. The tensors must be float32 or int8, and the values text. Those named in `as_bf16` are rounded to that.
void write_safetensors(const fs::path& path, const TensorFile& file, const std::set<std::string>& as_bf16 = {});

}  // namespace vit
