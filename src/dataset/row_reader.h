#pragma once

#include <optional>
#include <string>
#include <vector>

namespace vit {

using Cells = std::vector<std::string>;

/// Splits delimited text into rows, one at a time. Quoted cells may hold separators and line breaks.
class RowReader {
 public:
  /// As a separator: each line is one cell.
  static constexpr char kNone = '\0';

  RowReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  /// The next row that is neither blank nor a comment, without its trailing empty cells.
  std::optional<Cells> next();

  /// Up to `count` further rows, without moving past them.
  std::vector<Cells> peek(size_t count) const;

  /// Where the last row began.
  size_t line() const { return line_; }

 private:
  Cells take_row();
  std::string take_quoted();

  std::string_view rest_;
  char separator_;
  size_t line_ = 0;
  size_t next_line_ = 1;
};

}  // namespace vit
