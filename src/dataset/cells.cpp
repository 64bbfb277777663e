#include "dataset/cells.h"

#include "base/error.h"
#include "base/text.h"

namespace vit {

std::string text_cell(const std::string& text) {
  const bool formula = text.find_first_of("=+-@\t\r") == 0 && !parse_number(text);
  return csv_field(formula ? "'" + text : text);
}

std::string label_in_cell(const std::string& cell) {
  if (!is_utf8(cell)) fail("the label `{}` is not UTF-8; {}", valid_utf8(cell), kEncodingAdvice);
  return canonical_name(cell.starts_with('\'') && cell.find_first_of("=+-@") == 1 ? cell.substr(1) : cell);
}

}  // namespace vit
