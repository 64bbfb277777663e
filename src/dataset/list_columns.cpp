#include "dataset/list_columns.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "dataset/naming.h"
#include "image/signature.h"

namespace vit {
namespace {

constexpr size_t kLongestExample = 40;
constexpr auto kValidationFlag = "is_valid";  // fastai's.

const std::string& cell_of(const Cells& row, size_t column) {
  static const std::string kEmpty;
  return column < row.size() ? row[column] : kEmpty;
}

template <class Test>
bool all_cells(std::span<const Cells> rows, size_t column, const Test& test) {
  return std::ranges::all_of(rows, [&](const Cells& row) { return static_cast<bool>(test(cell_of(row, column))); });
}

bool is_set(const std::string& cell) { return parse_number(cell) == 1 || lowercase(cell) == "true"; }
bool is_flag(const std::string& cell) { return is_set(cell) || parse_number(cell) == 0 || lowercase(cell) == "false"; }

bool mentions_label(std::string_view title) {
  const std::string lower = lowercase(title);
  return lower.contains("label") || lower.contains("class") || lower == "choice";
}

bool is_label_title(std::string_view title) {
  return words_of(title).size() == 1 && has_word(title, {"label", "labels", "class", "choice"});
}

}  // namespace

bool is_path_title(std::string_view title) {
  return !mentions_label(title) && !has_image_extension(title) && !title.contains('/') &&
         title.find_first_of("0123456789") == std::string_view::npos &&
         has_word(title, {"path", "paths", "file", "filename", "filenames", "filepath", "filepaths", "fname", "image",
                          "images", "imageid", "img", "id"});
}

Columns::Columns(Cells header, std::span<const Cells> rows, const DataSettings& settings, const FindsImage& finds)
    : header_(std::move(header)), count_(std::max(header_.size(), rows[0].size())) {
  if (header_.empty() && count_ == 1) count_ = std::min<size_t>(2, std::ranges::max(rows, {}, &Cells::size).size());
  path = find_path(rows, finds);
  group = named(settings.group);
  split =
      titled([](std::string_view text) { return has_word(text, {"split", "set", "subset", "dataset", "partition"}); });
  if (split && (split == named(settings.label_column) || !all_cells(rows, *split, split_named))) split.reset();
  if (!split) split = titled([](std::string_view text) { return text == kValidationFlag; });
}

Split Columns::split_of(const Cells& row) const {
  const size_t column = split.value_or(0);
  if (title(column) == kValidationFlag && is_flag(row[column])) return is_set(row[column]) ? Split::val : Split::train;
  if (const auto named_split = split_named(row[column])) return *named_split;
  fail("`{}` is not train, val or test", row[column]);
}

size_t Columns::find_path(std::span<const Cells> rows, const FindsImage& finds) const {
  // Of two with extensions, such as a thumbnail's address and a file's name, the one that leads to a file.
  std::vector<size_t> with_extension;
  for (size_t column = 0; column < count_; ++column) {
    if (has_image_extension(cell_of(rows[0], column))) with_extension.push_back(column);
  }
  if (with_extension.size() > 1) {
    const auto found = std::ranges::find_if(with_extension, [&](size_t column) { return finds(rows[0][column]); });
    if (found != with_extension.end()) return *found;
  }
  if (!with_extension.empty()) return with_extension[0];

  // Labels and row numbers can pass for ids too, but labels repeat and row numbers have no title.
  const auto merit = [&](size_t column) {
    std::set<std::string> ids;
    for (const Cells& row : rows) {
      if (finds(cell_of(row, column))) ids.insert(cell_of(row, column));
    }
    return std::tuple(2 * ids.size() > rows.size(), is_path_title(title(column)), ids.size());
  };
  size_t best = 0;
  for (size_t column = 1; column < count_; ++column) best = merit(column) > merit(best) ? column : best;
  return best;
}

void Columns::choose_label(std::span<const Cells> rows, const DataSettings& settings) {
  declared_ = true;
  if (!settings.label_column.empty()) {
    label_ = named(settings.label_column);
    if (!label_ && count_ > 1) fail<UsageError>("it has no column `{}` for data.label_column", settings.label_column);
    return;
  }
  if (std::ranges::any_of(header_, [](const std::string& text) { return has_word(text, {"xmin", "bbox"}); }))
    fail<UsageError>(
        "its rows are boxes around objects, and a model gives a whole image one class. To take a column for that, add "
        "--set data.label_column=NAME");
  std::vector<size_t> candidates;
  for (size_t column = 0; column < count_; ++column) {
    const bool row_number = !header_.empty() && (title(column).empty() || title(column).starts_with("Unnamed: "));
    const bool blank = header_.empty() && all_cells(rows, column, std::mem_fn(&std::string::empty));
    if (column != path && column != group && column != split && !row_number && !blank) candidates.push_back(column);
  }
  if (candidates.empty()) return;
  if (candidates.size() == 1) {
    label_ = candidates[0];
    declared_ = mentions_label(title(candidates[0])) || has_word(title(candidates[0]), {"category", "target"});
    return;
  }
  const auto all_flags = [&](size_t column) { return all_cells(rows, column, is_flag); };
  if (!header_.empty() && std::ranges::all_of(candidates, all_flags)) {
    one_hot_ = candidates;
    return;
  }
  label_ = titled(mentions_label);
  if (label_ && is_label_title(title(*label_))) return;
  std::vector<std::string> readings;
  for (const size_t column : candidates) {
    readings.push_back(fmt::format("{:.{}} (such as `{:.{}}`)",
                                   valid_utf8(header_.empty() ? std::to_string(column + 1) : title(column)),
                                   kLongestExample, valid_utf8(cell_of(rows[0], column)), kLongestExample));
  }
  fail<UsageError>("several columns could be the label: {}. Choose one with --set data.label_column={}",
                   first_few(readings, 8), header_.empty() ? "NUMBER" : "NAME");
}

const std::string& Columns::label_of(const Cells& row) const {
  if (label_) return row[*label_];
  const auto is_one = [&](size_t column) { return is_set(row[column]); };
  const auto ones = std::ranges::count_if(one_hot_, is_one);
  if (!std::ranges::all_of(one_hot_, [&](size_t column) { return is_flag(row[column]); }) || ones != 1) {
    fail<UsageError>(
        "columns of 0 and 1 need exactly one 1 in each row, and this has {}: a model gives each image one class. To "
        "learn one column, add --set data.label_column=NAME",
        ones);
  }
  const std::string& name = header_[*std::ranges::find_if(one_hot_, is_one)];
  return name == "Unlabeled" ? cell_of({}, 0) : name;  // Roboflow's column for the images that have no class.
}

std::optional<size_t> Columns::titled(const std::function<bool(std::string_view)>& matches) const {
  if (std::ranges::count_if(header_, matches) != 1) return std::nullopt;
  return std::ranges::find_if(header_, matches) - header_.begin();
}

std::optional<size_t> Columns::named(const std::string& name) const {
  if (name.empty()) return std::nullopt;
  const auto number = static_cast<size_t>(parse_integer(name).value_or(0));
  if (number >= 1 && number <= count_) return number - 1;
  return titled([&](std::string_view text) { return lowercase(text) == lowercase(name); });
}

}  // namespace vit
