#include "dataset/list_file.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "image/signature.h"

namespace vit {
namespace {

using Cells = std::vector<std::string>;

/// Rows that are looked at to find the separator and the first image.
constexpr size_t kProbeRows = 50;

/// Splits delimited text into rows, one at a time. Quoted cells may hold separators and line breaks.
class RowReader {
 public:
  RowReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  /// The next row that is neither blank nor a comment, without its trailing empty cells.
  std::optional<Cells> next() {
    while (!rest_.empty()) {
      line_ = next_line_;
      const bool comment = rest_.starts_with("# ");
      Cells cells = take_row();
      while (!cells.empty() && cells.back().empty()) cells.pop_back();
      if (!cells.empty() && !comment) return cells;
    }
    return std::nullopt;
  }

  size_t line() const { return line_; }

 private:
  Cells take_row() {
    Cells cells;
    char end = separator_;
    while (end == separator_) {
      while (rest_.starts_with(' ') || (separator_ != '\t' && rest_.starts_with('\t'))) rest_.remove_prefix(1);
      std::string cell = rest_.starts_with('"') ? take_quoted() : "";
      const size_t length = std::min(rest_.find_first_of(std::string{separator_, '\r', '\n'}), rest_.size());
      cells.push_back(cell.append(trim(rest_.substr(0, length))));
      end = length < rest_.size() ? rest_[length] : '\n';
      rest_.remove_prefix(std::min(length + 1, rest_.size()));
    }
    if (end == '\r' && rest_.starts_with('\n')) rest_.remove_prefix(1);
    ++next_line_;
    return cells;
  }

  std::string take_quoted() {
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

  std::string_view rest_;
  char separator_;
  size_t line_ = 0;
  size_t next_line_ = 1;
};

bool names_image(const Cells& cells) { return std::ranges::any_of(cells, has_image_extension); }

/// The separator under which most rows have an image name in a cell of its own, or else two cells at all.
char find_separator(std::string_view text) {
  const auto score = [&](char separator) {
    std::pair<size_t, size_t> rows_with{};
    RowReader reader(text, separator);
    for (size_t row = 0; row < kProbeRows; ++row) {
      const Cells cells = reader.next().value_or(Cells());
      rows_with.first += cells.size() > 1 && names_image(cells) ? 1 : 0;
      rows_with.second += cells.size() > 1 ? 1 : 0;
    }
    return rows_with;
  };
  return std::ranges::max({'\t', ';', ',', ' '}, {}, score);
}

/// With spaces as separators, a path or a label may itself be several words: the path ends with its extension.
void join_words(Cells& cells) {
  if (cells.size() < 3) return;
  const auto last = std::ranges::find_if(cells.begin(), cells.end() - 2, has_image_extension);
  cells = {fmt::format("{}", fmt::join(cells.begin(), last + 1, " ")),
           fmt::format("{}", fmt::join(last + 1, cells.end(), " "))};
}

bool is_one_of(const std::string& title, std::initializer_list<std::string_view> titles) {
  return std::ranges::count(titles, lowercase(title)) > 0;
}

bool is_path_title(const std::string& title) {
  return is_one_of(title, {"path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path"});
}

class Columns {
 public:
  Columns(Cells header, const Cells& first_row, const DataSettings& settings)
      : header_(std::move(header)), count_(first_row.size()) {
    const auto image = std::ranges::find_if(first_row, has_image_extension);
    path = image != first_row.end() ? image - first_row.begin() : find_titled(is_path_title).value_or(0);
    count_ = std::max(count_, header_.size());
    group = named(settings.group);
    if (settings.label_column.empty()) {
      label = only_label(first_row);
    } else if (const auto chosen = named(settings.label_column)) {
      label = *chosen;
    } else {
      fail<UsageError>("it has no column `{}` for data.label_column", settings.label_column);
    }
  }

  size_t count() const { return count_; }

  size_t path = 0;
  size_t label = 0;
  std::optional<size_t> group;

 private:
  std::optional<size_t> find_titled(const std::function<bool(const std::string&)>& matches) const {
    if (std::ranges::count_if(header_, matches) != 1) return std::nullopt;
    return std::ranges::find_if(header_, matches) - header_.begin();
  }

  std::optional<size_t> named(const std::string& name) const {
    if (name.empty()) return std::nullopt;
    const auto number = static_cast<size_t>(parse_integer(name).value_or(0));
    if (number >= 1 && number <= count_) return number - 1;
    return find_titled([&](const std::string& title) { return lowercase(title) == lowercase(name); });
  }

  size_t only_label(const Cells& row) const {
    std::vector<size_t> candidates;
    std::vector<std::string> readings;
    for (size_t i = 0; i < count_; ++i) {
      const std::string title = i < header_.size() ? header_[i] : "";
      const std::string example = i < row.size() ? row[i] : "";
      const bool row_number = !header_.empty() && title.empty();  // As pandas writes it.
      if (i == path || i == group || row_number || (title.empty() && example.empty())) continue;
      candidates.push_back(i);
      readings.push_back(fmt::format("{} (such as `{}`)", title.empty() ? std::to_string(i + 1) : title, example));
    }
    if (candidates.empty()) fail("expected a path and a label, separated by a tab, comma, semicolon or space");
    if (candidates.size() == 1) return candidates[0];
    const auto mentions_label = [](const std::string& title) {
      return lowercase(title).find("label") != std::string::npos || lowercase(title).find("class") != std::string::npos;
    };
    const auto titled = find_titled(mentions_label);
    if (titled && is_one_of(header_[*titled], {"label", "class"})) return *titled;
    fail<UsageError>("several columns could be the label: {}. Choose one with --set data.label_column=NAME",
                     fmt::join(readings, ", "));
  }

  Cells header_;
  size_t count_;
};

/// Spreadsheets turn the label 3 into 3.0, and `vit predict --csv` guards one that looks like a formula.
std::string plain_label(const std::string& cell) {
  if (valid_utf8(cell) != cell) fail("the label `{}` is not UTF-8; save the list as UTF-8", valid_utf8(cell));
  if (cell.starts_with('\'') && cell.find_first_of("=+-@") == 1) return canonical_name(cell.substr(1));
  const bool whole = cell.ends_with(".0") && parse_integer(std::string_view(cell).substr(0, cell.size() - 2));
  return canonical_name(whole ? cell.substr(0, cell.size() - 2) : cell);
}

/// Moves past the title and header rows above the first image, and returns the header.
Cells take_header(RowReader& reader) {
  Cells header;
  RowReader ahead = reader;
  for (size_t row = 0; row < kProbeRows; ++row) {
    const RowReader before = ahead;
    const Cells cells = ahead.next().value_or(Cells());
    if (names_image(cells)) {
      reader = before;
      return header.size() > 1 ? header : Cells();
    }
    // A cell with a folder in it is a path, with or without an extension; dropping its row would lose an image.
    const auto is_path = [](const std::string& cell) {
      return cell.find('/') != std::string::npos && cell.find_first_not_of("0123456789/: ") != std::string::npos;
    };
    if (cells.size() == 2 && std::ranges::any_of(cells, is_path)) break;
    header = cells;
  }
  // The first path has no extension, so only its titles can tell a header.
  ahead = reader;
  header = ahead.next().value_or(Cells());
  if (std::ranges::none_of(header, is_path_title)) return {};
  reader = ahead;
  return header;
}

}  // namespace

List parse_list(std::string_view text, const std::string& name, const DataSettings& settings) {
  if (text.find('\0') != std::string_view::npos) {
    fail("{}: not a folder, an archive or a UTF-8 list; if it is a list, save it as UTF-8", name);
  }
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  const char separator = find_separator(text);
  RowReader reader(text, separator);
  Cells header = take_header(reader);
  const bool two_columns = separator == ' ' && settings.label_column.empty() && header.size() <= 2;

  List list;
  std::optional<Columns> columns;
  while (auto cells = reader.next()) {
    if (two_columns) join_words(*cells);
    if (*cells == header) continue;  // Lists that were joined together.
    with_error_prefix(fmt::format("{}:{}", name, reader.line()), [&] {
      if (!columns) columns.emplace(header, *cells, settings);
      if (cells->size() > columns->count()) {
        fail("{} columns, where the first row has {}; quote a cell that holds the separator", cells->size(),
             columns->count());
      }
      cells->resize(columns->count());
      ListRow row{(*cells)[columns->path], plain_label((*cells)[columns->label]),
                  columns->group ? (*cells)[*columns->group] : ""};
      if (row.path.empty() || row.label.empty()) fail("the row has no {}", row.path.empty() ? "path" : "label");
      list.rows.push_back(std::move(row));
    });
  }
  list.has_groups = columns && columns->group;
  return list;
}

}  // namespace vit
