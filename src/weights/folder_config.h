#pragma once

#include "base/log.h"
#include "weights/checkpoint.h"

// The config.json beside a model's weights, as timm or transformers writes it.

namespace vit {

/// A model folder's weights, in order of preference.
constexpr std::array kWeightFiles{"model.safetensors", "pytorch_model.bin", "model.safetensors.index.json",
                                  "pytorch_model.bin.index.json"};

constexpr auto kPreprocessorFile = "preprocessor_config.json";

/// SentencePiece models: SigLIP 2's, and SigLIP's.
constexpr std::array kTokenizerFiles{"tokenizer.model", "spiece.model"};

/// transformers' name for Activation::gelu_tanh.
constexpr auto kTanhGelu = "gelu_pytorch_tanh";

/// The files that hold a model's tensors: those beside it that an index names, or else the file itself.
std::vector<fs::path> shards_of(const fs::path& weights);

/// In an exported config.json: the settings that the library has no words for, so that vit reads back what it wrote.
constexpr auto kOwnSection = "vit";

/// Beside it: the thresholds and the margin, as far as the model has any.
constexpr auto kAnswersSection = "vit_answers";

/// transformers' names, in the order of TaskKind.
constexpr std::array kProblemTypes{"single_label_classification", "multi_label_classification", "regression"};

/// In the order of Resize.
constexpr std::array kTimmCropModes{"squash", "center", "border"};

/// Sets what a model folder's config.json and preprocessor_config.json say, and its class names. Refuses, by name, a
/// family or an option that would compute something else.
void read_folder_config(const fs::path& folder, Checkpoint& model, const Log& log);

/// The same from the timm config that `vit export` puts into a safetensors file's metadata. False if it has none.
bool read_embedded_config(const Json& metadata, Checkpoint& model);

/// The same refusal from config.json alone, before any weights are fetched.
void check_family(const fs::path& folder);

/// What a model with that folder's config.json may have beside it and the weights.
std::vector<std::string> side_files(const fs::path& folder);

/// Sets what config.json says of an image-text model's text tower. False for any other model.
bool read_text_config(const fs::path& folder, Config& config);

/// Unordered, since id2label can have 21,000 keys.
using Document = nlohmann::json;

// What each family's file makes of its documents.
void check_timm_config(const Document& document);
void read_timm_config(const Document& document, Checkpoint& model);
void check_transformers_config(const Document& document);
void read_transformers_config(const Document& document, Checkpoint& model);
/// Heads, epsilon and activation, from one tower's part of the document.
void read_transformers_blocks(const Document& tower, const Document& document, Config& config);
/// `preprocessor` is empty if there is no such file.
void read_transformers_preprocessor(Document preprocessor, const Document& document, Config& config);

}  // namespace vit
