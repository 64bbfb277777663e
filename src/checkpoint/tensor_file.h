#pragma once

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "config/fields.h"
#include "model/vit.h"

namespace vit {

/// Tensors and plain values. A `/` in a tensor's name stands for a nested dictionary.
struct TensorFile {
  Json values = Json::object();
  StateDict tensors;
};

/// Reads a PyTorch archive or a safetensors file, by its content. Tensors are views of the mapped file.
TensorFile read_tensor_file(const fs::path& path);

/// Writes, atomically, an archive that torch.load(weights_only=True) opens. Equal contents give equal bytes.
void write_torch_archive(const fs::path& path, const TensorFile& file);

/// Also atomically. The tensors must be fp32 and on the CPU, and the values text.
void write_safetensors(const fs::path& path, const TensorFile& file);

/// The tensors whose names start with `prefix`, without it.
StateDict under(const StateDict& tensors, std::string_view prefix);
void add_under(StateDict& tensors, std::string_view prefix, const StateDict& more);

}  // namespace vit
