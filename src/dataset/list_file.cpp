#include "dataset/list_file.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "dataset/cells.h"
#include "dataset/json_list.h"
#include "image/signature.h"

namespace vit {
namespace {

/// Rows that are looked at to find the separator, the header and the columns.
constexpr size_t kProbeRows = 50;

bool names_image(const Cells& cells) { return std::ranges::any_of(cells, has_image_extension); }

/// The separator under which most rows have an image name in a cell of its own, or else two cells at all.
char find_separator(std::string_view text, const FindsImage& finds) {
  const auto score = [&](char separator) {
    std::pair<size_t, size_t> rows_with{};
    for (const Cells& cells : RowReader(text, separator).peek(kProbeRows)) {
      rows_with.first += cells.size() > 1 && names_image(cells) ? 1 : 0;
      rows_with.second += cells.size() > 1 ? 1 : 0;
    }
    return rows_with;
  };
  const char separator = std::ranges::max({'\t', ';', ',', ' '}, {}, score);
  if (score(separator).second == 0) return RowReader::kNone;
  const auto is_one_path = [&](const Cells& line) {
    return line[0].contains(separator) && has_image_extension(line[0]) && finds(line[0]);
  };
  return std::ranges::any_of(RowReader(text, RowReader::kNone).peek(kProbeRows), is_one_path) ? RowReader::kNone
                                                                                              : separator;
}

/// With spaces as separators, a path or a label may itself be several words: the path ends with its extension, and an
/// id is one word. Several numbers after it are columns.
void join_words(Cells& cells, const FindsImage& finds) {
  if (cells.size() < 3) return;
  auto last = std::ranges::find_if(cells.begin(), cells.end() - 2, has_image_extension);
  if (!has_image_extension(*last) && finds(cells[0])) last = cells.begin();
  if (last + 2 < cells.end() && std::all_of(last + 1, cells.end(), parse_number)) return;
  cells = {fmt::format("{}", fmt::join(cells.begin(), last + 1, " ")),
           fmt::format("{}", fmt::join(last + 1, cells.end(), " "))};
}

/// A cell with a folder in it is a path, with or without an extension.
bool has_folder(const std::string& cell) {
  return cell.contains('/') && cell.find_first_not_of("0123456789/: ") != std::string::npos;
}

/// How many rows of titles stand above the first image. The last of them is the header.
size_t count_title_rows(const std::vector<Cells>& rows, const FindsImage& finds) {
  for (size_t row = 0; row < rows.size(); ++row) {
    if (names_image(rows[row])) return row;
    if (rows[row].size() == 2 && std::ranges::any_of(rows[row], has_folder)) break;
  }
  // The first path has no extension, so it could be an id whose file is missing.
  if (rows.empty() || std::ranges::any_of(rows[0], finds)) return 0;
  const auto first_found =
      std::ranges::find_if(rows, [&](const Cells& row) { return std::ranges::any_of(row, finds); });
  for (auto row = first_found != rows.end() ? first_found : rows.begin() + 1; row != rows.begin(); --row) {
    if (std::ranges::any_of(row[-1], is_path_title)) return row - rows.begin();
  }
  const auto shares_a_cell = [&](const Cells& row) { return std::ranges::find_first_of(row, rows[0]) != row.end(); };
  const bool stands_out = rows.size() > 1 && std::ranges::any_of(rows[1], finds) &&
                          std::none_of(rows.begin() + 1, rows.end(), shares_a_cell);
  return stands_out ? 1 : 0;
}

std::string plain_label(const std::string& cell) {
  return cell == std::string{kValueSeparator} ? cell : label_in_cell(cell);
}

using LabelsByCell = std::unordered_map<std::string, std::string>;

/// As spreadsheets and data frames write it.
bool spells_no_value(const std::string& label) {
  return std::ranges::contains(std::array{"nan", "na", "n/a", "#n/a", "null", "<na>"}, lowercase(label));
}

std::set<std::string> missing_among_numbers(const LabelsByCell& labels) {
  std::set<std::string> missing;
  for (const auto& [cell, label] : labels) {
    const bool is_missing = label.starts_with('#') || spells_no_value(label);
    if (is_missing) missing.insert(label);
    if (!is_missing && !label.empty() && !parse_number(label)) return {};
  }
  return missing.size() + 2 <= labels.size() ? missing : std::set<std::string>();
}

/// `NA` is a tag like any other if some image has it beside another.
std::set<std::string> missing_among_tags(const LabelsByCell& labels) {
  std::set<std::string> missing;
  for (const auto& [cell, label] : labels) {
    const auto has_it_too = [&](const auto& other) {
      return other.second != label && std::ranges::contains(words_of(other.second), lowercase(label));
    };
    if (spells_no_value(label) && std::ranges::none_of(labels, has_it_too)) missing.insert(label);
  }
  return missing;
}

class Parser {
 public:
  Parser(std::string_view text, char separator, const DataSettings& settings, ListUse use, const FindsImage& finds)
      : reader_(text, separator), settings_(&settings), use_(use), finds_(&finds) {
    for (size_t left = count_title_rows(reader_.peek(kProbeRows), finds); left > 0; --left)
      header_ = reader_.next().value_or(Cells());
    if (header_.size() < 2) header_.clear();
    joins_words_ = separator == ' ' && settings.label_column.empty() && header_.size() <= 2;
  }

  size_t line() const { return reader_.line(); }

  List run(bool blank_is_no_tags) {
    List list{.first_rows = next_rows(kProbeRows), .has_header = !header_.empty()};
    if (list.first_rows.empty()) return list;
    Columns columns(header_, list.first_rows, *settings_, *finds_);
    if (use_ == ListUse::labels) columns.choose_label(list.first_rows, *settings_);
    if (columns.has_flags() && columns.omits_zeros()) columns.judge_blanks(next_rows(SIZE_MAX));
    while (auto cells = reader_.next()) {
      if (use_ == ListUse::glance && list.rows.size() == kProbeRows) break;
      if (*cells == header_) continue;  // Lists that were joined together.
      tidy(*cells);
      ListRow& row = list.rows.emplace_back(row_of(*cells, columns));
      if (blank_is_no_tags && row.label.empty() && !columns.has_flags()) row.label = {kValueSeparator};
    }
    const bool holds_tags = settings_->task == TaskKind::multilabel && !columns.has_flags();
    const std::set<std::string> missing = holds_tags ? missing_among_tags(labels_) : missing_among_numbers(labels_);
    for (ListRow& row : list.rows) {
      if (missing.contains(row.label)) row.label.clear();
    }
    const auto has_label = [](const ListRow& row) {
      return row.label.find_first_not_of(kValueSeparator) != std::string::npos;
    };
    list.has_labels = std::ranges::any_of(list.rows, has_label);
    list.label_title = columns.label_title();
    list.label_columns = columns.label_columns();
    list.label_is_declared = columns.label_is_declared();
    list.has_groups = columns.group.has_value();
    return list;
  }

 private:
  void tidy(Cells& cells) const {
    if (joins_words_) join_words(cells, *finds_);
  }

  std::vector<Cells> next_rows(size_t most) const {
    std::vector<Cells> rows = reader_.peek(most);
    std::erase(rows, header_);
    for (Cells& cells : rows) tidy(cells);
    return rows;
  }

  ListRow row_of(Cells& cells, const Columns& columns) {
    if (use_ != ListUse::glance && cells.size() > columns.count()) {
      fail("{} columns, where the first row has {}; quote a cell that holds the separator", cells.size(),
           columns.count());
    }
    cells.resize(columns.count());
    ListRow row{.group = columns.group ? cells[*columns.group] : ""};
    std::erase(row.group, kValueSeparator);
    if (columns.has_label()) {
      const auto [entry, is_new] = labels_.try_emplace(columns.label_of(cells));
      if (is_new) entry->second = plain_label(entry->first);
      row.label = entry->second;
      if (row.label.contains(kValueSeparator) && !columns.has_flags() && settings_->task != TaskKind::multilabel) {
        fail<UsageError>("the image has several labels ({}), which needs --task multilabel",
                         first_few(split(row.label, kValueSeparator)));
      }
    }
    if (columns.split && use_ == ListUse::labels) row.split = columns.split_of(cells);
    row.path = std::move(cells[columns.path]);
    if (row.path.empty() && use_ != ListUse::glance) fail("the row has no path");
    return row;
  }

  RowReader reader_;
  const DataSettings* settings_;
  ListUse use_;
  const FindsImage* finds_;
  Cells header_;
  bool joins_words_ = false;
  LabelsByCell labels_;
};

}  // namespace

std::string list_text(std::string bytes, const DataSettings& settings) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  if (!settings.encoding.empty() && !bytes.starts_with(kMark)) bytes = to_utf8(bytes, settings.encoding);
  if (bytes.contains('\0')) fail("not a folder, an archive or a UTF-8 list; if it is a list, {}", kEncodingAdvice);
  if (bytes.starts_with(kMark)) bytes.erase(0, kMark.size());
  return bytes;
}

List parse_list(std::string_view text, const std::string& name, const DataSettings& settings, ListUse use,
                const FindsImage& finds) {
  const bool is_json = is_json_list(text);
  const std::string table =
      is_json ? with_error_prefix(name, [&] { return table_of_json(text, settings.task == TaskKind::multilabel); })
              : "";
  Parser parser(is_json ? table : text, is_json ? '\t' : find_separator(text, finds), settings, use, finds);
  const auto place = [&] {
    return is_json && parser.line() > 1 ? fmt::format("{}: record {}", name, parser.line() - 1)
                                        : fmt::format("{}:{}", name, std::max<size_t>(1, parser.line()));
  };
  try {
    return parser.run(/*blank_is_no_tags=*/!is_json && settings.task == TaskKind::multilabel);
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", place(), error.what());
  } catch (const Error& error) {
    fail("{}: {}", place(), error.what());
  }
}

}  // namespace vit
