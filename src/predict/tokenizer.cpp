#include "predict/tokenizer.h"

#include "base/error.h"
#include "base/module.h"
#include "base/text.h"
#include "weights/folder_config.h"

namespace vit {
namespace {

std::unique_ptr<const SentencePieces> open_pieces(const fs::path& file) {
  void* entry = with_error_prefix(
      "this install cannot read class names; `vit export --classes …` makes a model that has them built in",
      [] { return module_entry("sentencepiece"); });
  std::unique_ptr<const SentencePieces> pieces(
      reinterpret_cast<decltype(&vit_open_sentencepiece)>(entry)(read_file(file)));
  if (!pieces) fail("{}: it is not a SentencePiece model", file.string());
  return pieces;
}

}  // namespace

Tokenizer::Tokenizer(const fs::path& folder)
    : is_first_siglip_(fs::exists(folder / kTokenizerFiles[1])),
      pieces_(open_pieces(folder / kTokenizerFiles.at(is_first_siglip_ ? 1 : 0))) {}

std::vector<int> Tokenizer::tokens_of(std::string_view text, int64_t count) const {
  std::string plain = unicode_lowercase(text);
  if (is_first_siglip_) std::erase_if(plain, [](unsigned char c) { return std::ispunct(c) != 0; });
  std::vector<int> tokens = pieces_->encode(plain);
  tokens.push_back(pieces_->end_of_text());
  if (std::ssize(tokens) > count)
    fail<UsageError>("`{}` is too long for the model, which reads {} tokens", text, count);
  tokens.resize(count, is_first_siglip_ ? pieces_->end_of_text() : pieces_->padding());
  return tokens;
}

}  // namespace vit
