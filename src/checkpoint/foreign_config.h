#pragma once

#include "base/files.h"
#include "checkpoint/checkpoint.h"

namespace vit {

/// Sets what a model folder's config.json and preprocessor_config.json say, and its class names. Refuses, by name, a
/// family or an option that would compute something else.
void read_folder_config(const fs::path& folder, Checkpoint& model);

/// The same from the timm config that `vit export` puts into a safetensors file's metadata. False if it has none.
bool read_embedded_config(const Json& metadata, Checkpoint& model);

/// The same refusal from config.json alone, before any weights are fetched.
void check_family(const fs::path& folder);

/// timm keeps its preprocessing in config.json; transformers has a second file.
bool needs_preprocessor_config(const fs::path& folder);

/// Sets the mean and the deviation of ImageNet, or 0.5 for both.
void set_normalization(Config& config, bool imagenet, const std::string& origin);

}  // namespace vit
