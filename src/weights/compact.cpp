#include "weights/compact.h"

#include "base/error.h"

namespace vit {
namespace {

/// A safetensors file's metadata is text, so the checkpoint's values stand there as JSON.
constexpr auto kValuesKey = "vit";
constexpr int kDeepestValue = 8;

bool is_compact(const TensorFile& file) {
  return file.values.contains(kValuesKey) && file.values[kValuesKey].is_string();
}

}  // namespace

void write_compact(const fs::path& path, Checkpoint checkpoint, const std::set<std::string>& weights_in_bf16) {
  TensorFile file = file_of(std::move(checkpoint));
  file.tensors.erase("training_images");
  std::set<std::string> in_bf16;
  for (const std::string& name : weights_in_bf16) in_bf16.insert(kWeightsPrefix + name);
  write_safetensors(path, {{{kValuesKey, file.values.dump()}}, file.tensors}, in_bf16);
}

bool holds_compact_model(const fs::path& path) {
  try {
    return is_compact(read_tensor_file(path));
  } catch (const Error&) {
    return false;
  }
}

TensorFile with_compact_unpacked(TensorFile file) {
  if (!is_compact(file)) return file;
  const auto shallow = [](int depth, Json::parse_event_t, const Json&) { return depth <= kDeepestValue; };
  file.values = Json::parse(file.values[kValuesKey].get<std::string>(), shallow, /*allow_exceptions=*/false);
  if (!is_own_checkpoint(file)) fail("the description in its header is damaged");
  return file;
}

}  // namespace vit
