// libFuzzer's entry to the parsers that we wrote. The first byte picks one. scripts/sanitize builds and runs it.

#include "dataset/list_file.h"
#include "vit/error.h"
#include "weights/pickle.h"
#include "weights/safetensors.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  if (size == 0) return 0;
  const std::string_view bytes(data + 1, size - 1);
  try {
    if (data[0] == 'p') vit::read_pickle(bytes);
    if (data[0] == 's') vit::read_safetensors(bytes);
    if (data[0] == 'l') vit::parse_list(bytes, "list", {});
    if (data[0] == 'c') vit::parse_list(bytes, "list", {.label_column = "2", .group = "patient"});
  } catch (const vit::Error&) {
    return 0;  // A refusal is a right answer; anything else is a finding.
  }
  return 0;
}
