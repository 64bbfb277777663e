// libFuzzer's entry to the parsers that we wrote. The first byte picks one. scripts/sanitize builds and runs it.

#include "base/text.h"
#include "dataset/class_name_file.h"
#include "dataset/list_file.h"
#include "image/pixel_survey.h"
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
    if (data[0] == 'c') vit::parse_list(bytes, "list", {.label_column = {"2"}, .group = "patient"});
    if (data[0] == 'i')
      vit::parse_list(bytes, "list", {}, vit::ListUse::labels,
                      [](const std::string& cell) { return cell.size() % 2 == 1; });
    if (data[0] == 'g')
      vit::parse_list(vit::list_text(std::string(bytes), {.encoding = "gbk"}), "list", {}, vit::ListUse::glance);
    if (data[0] == 'n') vit::class_names_in(bytes, {"0", "1"});
    if (data[0] == 'u') vit::percent_decoded(bytes);
    if (data[0] == 't') vit::survey_pixels(bytes, {});
    if (data[0] == 'b') vit::survey_pixels(bytes, {.range = vit::ValueRange{0, 9}, .bands = {3, 1, 2}});
  } catch (const vit::Error&) {
    return 0;  // A refusal is a right answer; anything else is a finding.
  }
  return 0;
}
