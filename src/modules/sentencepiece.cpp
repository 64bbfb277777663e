#include <sentencepiece_processor.h>

#include "predict/sentence_pieces.h"

namespace vit {
namespace {

class Processor : public SentencePieces {
 public:
  bool load(std::string_view model) { return processor_.LoadFromSerializedProto(model).ok(); }

  std::vector<int> encode(std::string_view text) const override { return processor_.EncodeAsIds(text); }
  int end_of_text() const override { return processor_.eos_id(); }
  int padding() const override { return processor_.pad_id(); }

 private:
  sentencepiece::SentencePieceProcessor processor_;
};

}  // namespace
}  // namespace vit

vit::SentencePieces* vit_open_sentencepiece(std::string_view model) {
  auto processor = std::make_unique<vit::Processor>();
  return processor->load(model) ? processor.release() : nullptr;
}
