#include "dataset/row_reader.h"

#include <algorithm>

#include "base/text.h"

namespace vit {

std::optional<Cells> RowReader::next() {
  while (!rest_.empty()) {
    line_ = next_line_;
    const bool comment = rest_.starts_with("# ");
    Cells cells = take_row();
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    if (!cells.empty() && !comment) return cells;
  }
  return std::nullopt;
}

std::vector<Cells> RowReader::peek(size_t count) const {
  RowReader ahead = *this;
  std::vector<Cells> rows;
  while (rows.size() < count) {
    auto cells = ahead.next();
    if (!cells) break;
    rows.push_back(std::move(*cells));
  }
  return rows;
}

Cells RowReader::take_row() {
  const auto ends_cell = [this](char c) { return c == separator_ || c == '\r' || c == '\n'; };
  Cells cells;
  char end = separator_;
  while (end == separator_) {
    while (rest_.starts_with(' ') || (separator_ != '\t' && rest_.starts_with('\t'))) rest_.remove_prefix(1);
    std::string& cell = cells.emplace_back(rest_.starts_with('"') ? take_quoted() : "");
    const auto length = static_cast<size_t>(std::ranges::find_if(rest_, ends_cell) - rest_.begin());
    cell.append(trim(rest_.substr(0, length)));
    end = length < rest_.size() ? rest_[length] : '\n';
    rest_.remove_prefix(std::min(length + 1, rest_.size()));
  }
  if (end == '\r' && rest_.starts_with('\n')) rest_.remove_prefix(1);
  ++next_line_;
  return cells;
}

std::string RowReader::take_quoted() {
  std::string cell;
  while (rest_.starts_with('"')) {
    const size_t close = std::min(rest_.find('"', 1), rest_.size());
    cell += rest_.substr(1, close - 1);
    rest_.remove_prefix(std::min(close + 1, rest_.size()));
    if (rest_.starts_with('"')) cell += '"';
  }
  next_line_ += static_cast<size_t>(std::ranges::count(cell, '\n'));
  return cell;
}

}  // namespace vit
