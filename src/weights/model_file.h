#pragma once

#include "base/log.h"
#include "weights/checkpoint.h"
#include "weights/text_tower.h"

namespace vit {

/// A file of weights, ours or another library's. It stays open, so it can be read again after its name has gone.
class ModelFile {
 public:
  explicit ModelFile(fs::path path);

  const fs::path& path() const { return path_; }

  /// For a file that may be overwritten while it is read. It lasts until finish_reading.
  void take_snapshot() const;

  /// `user` supplies what a bare weights file does not say. The weights may be views of the file.
  Checkpoint read(const Config& user, const Log& log) const;

  /// Nothing if it is no image-text model.
  std::optional<TextTower> read_text_tower() const;

  /// The weights once more, in fp32. Throws if the file has been written to since it was opened.
  Arrays read_weights(SizeOrAuto trained_size) const;

  /// For when the weights have been copied: throws if they changed meanwhile, and lets go of the memory that they took.
  void finish_reading() const;

 private:
  TensorFile read_shards() const;
  void require_unchanged() const;

  fs::path path_;
  std::vector<std::shared_ptr<const MappedFile>> shards_;
};

}  // namespace vit
