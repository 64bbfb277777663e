#pragma once

#include <string_view>
#include <vector>

#include "vit/api.h"

// What the SentencePiece module implements. It is loaded only to read class names, because it brings Protocol Buffers
// and Abseil, which would slow every start.

namespace vit {

class SentencePieces {
 public:
  virtual ~SentencePieces() = default;

  virtual std::vector<int> encode(std::string_view text) const = 0;
  virtual int end_of_text() const = 0;
  virtual int padding() const = 0;
};

}  // namespace vit

/// From the bytes of a model's file; null if they are none.
extern "C" VIT_API vit::SentencePieces* vit_open_sentencepiece(std::string_view model);
