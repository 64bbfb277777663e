#include "dataset/list_columns.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "dataset/naming.h"
#include "dataset/sample.h"
#include "image/signature.h"

namespace vit {
namespace {

constexpr size_t kLongestExample = 40;
constexpr auto kValidationFlag = "is_valid";  // fastai's.
constexpr auto kNoLabelFlag = "Unlabeled";    // Roboflow's.

const std::string& cell_of(const Cells& row, size_t column) {
  static const std::string kEmpty;
  return column < row.size() ? row[column] : kEmpty;
}

template <class Test>
bool all_cells(std::span<const Cells> rows, size_t column, const Test& test) {
  return std::ranges::all_of(rows, [&](const Cells& row) { return static_cast<bool>(test(cell_of(row, column))); });
}

bool is_set(const std::string& cell) {
  return parse_number(cell) == 1 || std::ranges::contains(std::array{"true", "yes", "x"}, lowercase(cell));
}

bool is_flag(const std::string& cell) {
  return is_set(cell) || parse_number(cell) == 0 || std::ranges::contains(std::array{"false", "no"}, lowercase(cell));
}

bool is_blank(std::span<const Cells> rows, size_t column) {
  return all_cells(rows, column, std::mem_fn(&std::string::empty));
}

/// People who fill in a sheet by hand leave out the zeros.
bool has_no_zeros(std::span<const Cells> rows, std::span<const size_t> columns) {
  return std::ranges::all_of(columns, [&](size_t column) {
    return all_cells(rows, column, [](const std::string& cell) { return cell.empty() || is_set(cell); });
  });
}

/// A row may be left blank. A whole column may only where zeros are left out, as others show.
bool hold_flags(std::span<const Cells> rows, std::span<const size_t> columns) {
  const auto filled = std::ranges::count_if(columns, [&](size_t column) { return !is_blank(rows, column); });
  if (filled > 1 && has_no_zeros(rows, columns)) return true;
  return filled == std::ssize(columns) && std::ranges::all_of(columns, [&](size_t column) {
           return all_cells(rows, column, [](const std::string& cell) { return cell.empty() || is_flag(cell); });
         });
}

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
    : header_(std::move(header)), count_(std::max(header_.size(), rows[0].size())), task_(settings.task) {
  if (header_.empty() && count_ == 1) count_ = std::min<size_t>(2, std::ranges::max(rows, {}, &Cells::size).size());
  path = find_path(rows, finds);
  group = named(settings.group);
  split =
      titled([](std::string_view text) { return has_word(text, {"split", "set", "subset", "dataset", "partition"}); });
  const auto is_split = [&](const std::string& name) { return named(name) == split; };
  if (split && (std::ranges::any_of(settings.label_column, is_split) || !all_cells(rows, *split, split_named)))
    split.reset();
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
    take_named_columns(rows, settings.label_column);
    return;
  }
  if (std::ranges::any_of(header_, [](const std::string& text) { return has_word(text, {"xmin", "bbox"}); }))
    fail<UsageError>(
        "its rows are boxes around objects, and a model gives a whole image one class. To take a column for that, add "
        "--set data.label_column=NAME");
  std::vector<size_t> candidates;
  for (size_t column = 0; column < count_; ++column) {
    const bool row_number = !header_.empty() && (title(column).empty() || title(column).starts_with("Unnamed: "));
    const bool blank = header_.empty() && is_blank(rows, column);
    if (column != path && column != group && column != split && !row_number && !blank) candidates.push_back(column);
  }
  if (candidates.empty()) return;
  const bool may_be_flags = candidates.size() > 1 ? task_ != TaskKind::regression : task_ == TaskKind::multilabel;
  if (may_be_flags && (!header_.empty() || task_ == TaskKind::multilabel) && hold_flags(rows, candidates)) {
    flags_ = candidates;
    judge_blanks(rows);
    return;
  }
  if (candidates.size() == 1) {
    label_ = candidates[0];
    declared_ = mentions_label(title(candidates[0])) || has_word(title(candidates[0]), {"category", "target"}) ||
                task_.value_or(TaskKind::multiclass) != TaskKind::multiclass;
    return;
  }
  label_ = titled(mentions_label);
  if (label_ && is_label_title(title(*label_))) return;
  const auto has_few_slips = [&](size_t column) {
    return 10 * std::ranges::count_if(rows, [&](const Cells& row) { return is_flag(cell_of(row, column)); }) >=
           9 * std::ssize(rows);
  };
  if (may_be_flags && !header_.empty() && std::ranges::all_of(candidates, has_few_slips)) {
    label_.reset();
    flags_ = candidates;  // Reading them names the row that has a slip.
    return;
  }
  std::vector<std::string> readings;
  for (const size_t column : candidates) {
    readings.push_back(fmt::format("{:.{}} (such as `{:.{}}`)",
                                   valid_utf8(header_.empty() ? std::to_string(column + 1) : title(column)),
                                   kLongestExample, valid_utf8(cell_of(rows[0], column)), kLongestExample));
  }
  fail<UsageError>("several columns could be the label: {}. Choose one with --set data.label_column={}{}",
                   first_few(readings, 8), header_.empty() ? "NUMBER" : "NAME",
                   task_ == TaskKind::regression ? "" : ", or several of 0 and 1 with [A,B]");
}

void Columns::take_named_columns(std::span<const Cells> rows, std::vector<std::string> names) {
  if (count_ == 1) return;
  if (names.size() == 1 && !named(names[0])) names = vit::split(names[0], ',');
  for (const std::string& name : names) {
    const std::optional<size_t> column = named(std::string(trim(name)));
    if (!column) fail<UsageError>("it has no column `{}` for data.label_column", name);
    flags_.push_back(*column);
  }
  if (flags_.size() > 1 && task_ == TaskKind::regression)
    fail<UsageError>("data.label_column names several columns, but regression learns one number");
  judge_blanks(rows);
  if (flags_.size() > 1 || (task_ == TaskKind::multilabel && hold_flags(rows, flags_))) return;
  label_ = flags_[0];
  flags_.clear();
}

void Columns::judge_blanks(std::span<const Cells> rows) { omits_zeros_ = has_no_zeros(rows, flags_); }

std::string Columns::label_of(const Cells& row) const {
  const std::string none{kValueSeparator};
  if (label_) return row[*label_];
  if (!omits_zeros_ && std::ranges::all_of(flags_, [&](size_t column) { return row[column].empty(); })) return "";
  std::vector<std::string> names;
  for (const size_t column : flags_) {
    if (omits_zeros_ && row[column].empty()) continue;
    if (!is_flag(row[column])) fail("the column {} has `{}`, where 0 or 1 is expected", flag_name(column), row[column]);
    if (is_set(row[column])) names.push_back(flag_name(column));
  }
  if (std::ranges::contains(names, kNoLabelFlag)) return "";
  if (names.size() != 1 && task_ == TaskKind::multiclass) {
    fail<UsageError>(
        "for one class to an image, columns of 0 and 1 need exactly one 1 in each row, and this has {}. Train with "
        "--task "
        "multilabel, or on one column with --set data.label_column=NAME",
        names.size());
  }
  return names.empty() ? none : fmt::format("{}", fmt::join(names, none));
}

std::vector<std::string> Columns::label_columns() const {
  std::vector<std::string> names;
  for (const size_t column : flags_) {
    const std::string name = flag_name(column);
    if (std::ranges::contains(names, name)) fail("two columns are called `{}`", name);
    if (name != kNoLabelFlag) names.push_back(name);
  }
  return names;
}

std::string Columns::flag_name(size_t column) const {
  if (!is_utf8(title(column))) fail("the title `{}` is not UTF-8; {}", valid_utf8(title(column)), kEncodingAdvice);
  return title(column).empty() ? std::to_string(column + 1) : canonical_name(title(column));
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
