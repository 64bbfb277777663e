#include "label/label_list.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "dataset/cells.h"
#include "dataset/list_file.h"
#include "dataset/row_reader.h"
#include "image/signature.h"
#include "label/real_path.h"
#include "metrics/tag_scorer.h"

namespace vit {
namespace {

constexpr std::array kTitles{"path", "label", "suggested", "how"};
constexpr std::array kOrigins{"chosen", "confirmed", "given"};

bool is_header(const Cells& cells) {
  const auto matches = [](const std::string& cell, const char* title) { return lowercase(trim(cell)) == title; };
  return cells.size() >= 2 && cells.size() <= kTitles.size() &&
         std::ranges::equal(cells, kTitles | std::views::take(cells.size()), matches);
}

/// A spreadsheet may have saved the list with its own. Throws for a table that writing the list would lose part of.
char separator_of(std::string_view text) {
  for (const char separator : {',', ';', '\t'}) {
    const std::optional<Cells> first = RowReader(text, separator).next();
    if (!first || is_header(*first) || (first->size() == 2 && has_image_extension(first->at(0)))) return separator;
  }
  fail<UsageError>("it is not a list of path,label. To review it, give it as PHOTOS; or choose another --labels");
}

/// Paths start from the list's folder, or else from the working folder.
std::string path_meant(const fs::path& list, const std::string& written) {
  const fs::path beside = real_path(list.parent_path() / written);
  return fs::exists(beside) || !fs::exists(written) ? beside : real_path(written);
}

/// A spreadsheet would run a cell that starts like a formula, and a list's reader pass over one that starts a comment.
std::string path_cell(const std::string& path, const std::string& folder) {
  const std::string shorter = path.starts_with(folder) ? path.substr(folder.size()) : path;
  return csv_field(shorter.find_first_of("=+-@# \t") == 0 ? "./" + shorter : shorter);
}

}  // namespace

LabelList::LabelList(const fs::path& path, Rows given, DataSettings settings)
    : path_(fs::weakly_canonical(absolute_path(path))), given_(std::move(given)), settings_(std::move(settings)) {
  if (!fs::is_directory(path_.parent_path())) fail("{}: there is no such folder", path_.parent_path().string());
  read();
}

std::vector<const LabelList::Rows::value_type*> LabelList::ordered() const {
  std::vector<const Rows::value_type*> rows;
  for (const auto& row : rows_) rows.push_back(&row);
  std::ranges::sort(rows, {}, [](const auto* row) { return std::tie(row->second.order, row->first); });
  return rows;
}

bool LabelList::refresh() {
  if (version_of(path_) == version_) return false;
  if (fs::exists(path_)) read();  // If it is gone, the next answer writes it all again.
  undoing_.clear();
  return true;
}

void LabelList::commit(Change change) { undoing_.push_back(save(std::move(change))); }

std::vector<std::string> LabelList::undo() {
  if (undoing_.empty()) return {};
  const Change undone = save(undoing_.back());
  undoing_.pop_back();
  return {std::from_range, undone | std::views::keys};
}

void LabelList::read() {
  const FileVersion version = version_of(path_);
  Rows rows;
  const std::string bytes = fs::exists(path_) ? read_file(path_) : "";
  with_error_prefix(path_.string(), [&] {
    const std::string text = list_text(bytes, settings_);
    if (text.starts_with("# ") || text.contains("\n# "))
      fail<UsageError>("it has comments, which would be lost; remove them, or choose another --labels");
    RowReader reader(text, separator_of(text));
    while (std::optional<Cells> cells = reader.next()) {
      if (is_header(*cells)) continue;
      if (cells->size() > kTitles.size()) fail("line {} has more cells than path,label,suggested,how", reader.line());
      cells->resize(kTitles.size());
      const auto* origin = std::ranges::find(kOrigins, cells->at(3));
      const LabelRow row{tags_in(label_in_cell(cells->at(1))), tags_in(label_in_cell(cells->at(2))),
                         origin != kOrigins.end() ? static_cast<Origin>(origin - kOrigins.begin()) : Origin::chosen,
                         next_order()};
      const auto [first, is_new] = rows.try_emplace(path_meant(path_, cells->at(0)), row);
      if (first->second.label != row.label)
        fail("line {} gives {} a second label; keep one, or join them with `;`", reader.line(), cells->at(0));
    }
  });
  rows.insert_range(given_);
  rows_ = std::move(rows);
  version_ = version;
}

std::string LabelList::text() const {
  const std::string folder = path_.parent_path() / "";
  std::string text = fmt::format("{}\n", fmt::join(kTitles, ","));
  for (const auto* entry : ordered()) {
    const auto& [path, row] = *entry;
    text += fmt::format("{},{},{},{}\n", path_cell(path, folder), text_cell(text_of(row.label)),
                        text_cell(text_of(row.suggested)), kOrigins.at(static_cast<size_t>(row.origin)));
  }
  return text;
}

LabelList::Change LabelList::save(Change change) {
  // Leaves in the change what it has replaced.
  const auto exchange = [&] {
    for (auto& [path, row] : change) {
      auto before = rows_.extract(path);
      if (row) rows_[path] = *row;
      row = before ? std::optional(before.mapped()) : std::nullopt;
    }
    std::ranges::reverse(change);
  };
  exchange();
  try {
    write_file(path_, text());
  } catch (const Error&) {
    exchange();
    throw;
  }
  version_ = version_of(path_);
  return change;
}

Tags tags_in(std::string_view text) {
  std::set<std::string> tags;
  for (const std::string& part : split(text, kTagSeparator)) tags.insert(canonical_name(part));
  tags.erase("");
  return {tags.begin(), tags.end()};
}

std::string text_of(const Tags& tags) { return fmt::to_string(fmt::join(tags, std::string{kTagSeparator})); }

}  // namespace vit
