#include "weights/model_file.h"

#include "base/error.h"
#include "weights/compact.h"
#include "weights/folder_config.h"
#include "weights/import.h"

namespace vit {

ModelFile::ModelFile(fs::path path) : path_(std::move(path)) {
  for (const fs::path& shard : shards_of(path_))
    shards_.push_back(with_error_prefix(shard.string(), [&] { return std::make_shared<const MappedFile>(shard); }));
  if (path_.extension() == ".onnx")
    fail("{}: ONNX is for other programs, such as ONNX Runtime; give the model that it was exported from",
         path_.string());
}

void ModelFile::take_snapshot() const {
  for (const auto& shard : shards_) with_error_prefix(path_.string(), [&] { shard->take_snapshot(); });
}

Checkpoint ModelFile::read(const Config& user, const Log& log) const {
  return with_error_prefix(path_.string(), [&] {
    const TensorFile contents = read_shards();
    if (is_own_checkpoint(contents)) return checkpoint_of(contents);
    // A config.json describes the weights of the usual names only: a stray one may lie beside any download.
    const bool described =
        std::ranges::count(kWeightFiles, path_.filename()) > 0 && fs::exists(path_.parent_path() / "config.json");
    Checkpoint model = import_model(contents, described ? fs::absolute(path_).parent_path() : "", user, log);
    if (holds_levels(model.weights)) fail("another program has made its weights int8; give the model as it was before");
    return model;
  });
}

std::optional<TextTower> ModelFile::read_text_tower() const {
  return with_error_prefix(
      path_.string(), [&] { return vit::read_text_tower(read_shards().tensors, fs::absolute(path_).parent_path()); });
}

Arrays ModelFile::read_weights(SizeOrAuto trained_size) const {
  require_unchanged();
  const TensorFile contents = read_shards();
  if (!is_own_checkpoint(contents)) return import_weights(contents.tensors, trained_size);
  const Checkpoint checkpoint = checkpoint_of(contents);
  return widened(checkpoint.weights, checkpoint.int8);
}

void ModelFile::finish_reading() const {
  require_unchanged();
  for (const auto& shard : shards_) shard->release_pages();
}

TensorFile ModelFile::read_shards() const {
  TensorFile whole;
  for (const auto& shard : shards_) {
    TensorFile part = read_tensor_file(shard);
    whole.values = std::move(part.values);
    whole.tensors.merge(part.tensors);
  }
  return with_compact_unpacked(std::move(whole));
}

void ModelFile::require_unchanged() const {
  if (std::ranges::any_of(shards_, &MappedFile::changed))
    fail("{} was overwritten after it was opened; open it again", path_.string());
}

}  // namespace vit
