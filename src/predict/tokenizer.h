#pragma once

#include "base/files.h"
#include "predict/sentence_pieces.h"

namespace vit {

/// Turns text into the tokens that SigLIP or SigLIP 2 was trained on.
class Tokenizer {
 public:
  /// From the model's folder.
  explicit Tokenizer(const fs::path& folder);

  /// Padded to `count`. Throws UsageError if the text needs more.
  std::vector<int> tokens_of(std::string_view text, int64_t count) const;

 private:
  bool is_first_siglip_;
  std::unique_ptr<const SentencePieces> pieces_;
};

}  // namespace vit
