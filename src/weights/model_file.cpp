#include "weights/model_file.h"

#include "base/error.h"
#include "weights/folder_config.h"
#include "weights/import.h"

namespace vit {

ModelFile::ModelFile(fs::path path) : path_(std::move(path)) {
  with_error_prefix(path_.string(), [&] {
    mapped_ = std::make_shared<const MappedFile>(path_);
    if (path_.extension() == ".onnx")
      fail("ONNX is for other programs, such as ONNX Runtime; give the model that it was exported from");
  });
}

Checkpoint ModelFile::read(const Config& user, const Log& log) const {
  return with_error_prefix(path_.string(), [&] {
    TensorFile contents = read_tensor_file(mapped_);
    if (is_own_checkpoint(contents)) return checkpoint_of(contents);
    // A config.json describes the weights of the usual names only: a stray one may lie beside any download.
    const bool described =
        std::ranges::count(kWeightFiles, path_.filename()) > 0 && fs::exists(path_.parent_path() / "config.json");
    return import_model(std::move(contents), described ? fs::absolute(path_).parent_path() : "", user, log);
  });
}

Arrays ModelFile::read_weights() const {
  require_unchanged();
  TensorFile contents = read_tensor_file(mapped_);
  return is_own_checkpoint(contents) ? checkpoint_of(contents).weights : import_weights(std::move(contents.tensors));
}

void ModelFile::finish_reading() const {
  require_unchanged();
  mapped_->release_pages();
}

void ModelFile::require_unchanged() const {
  if (mapped_->changed()) fail("{} was overwritten after it was opened; open it again", path_.string());
}

}  // namespace vit
