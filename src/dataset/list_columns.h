#pragma once

#include <functional>
#include <span>

#include "base/text.h"
#include "config/settings.h"
#include "dataset/naming.h"
#include "dataset/row_reader.h"

namespace vit {

/// Whether a cell leads to an image, as a path or as an id.
using FindsImage = std::function<bool(const std::string&)>;

bool is_path_title(std::string_view title);

/// What each column of a list holds, judged by its header, if it has one, and its first rows.
class Columns {
 public:
  Columns(Cells header, std::span<const Cells> rows, const DataSettings& settings, const FindsImage& finds);

  /// Throws UsageError if several columns could be the label. With none, the list has no labels.
  void choose_label(std::span<const Cells> rows, const DataSettings& settings);

  /// Whether blank cells among flags mean 0. If the first rows suggest so, all of them must bear it out.
  bool omits_zeros() const { return omits_zeros_; }
  void judge_blanks(std::span<const Cells> rows);

  size_t count() const { return count_; }
  bool has_label() const { return label_ || !flags_.empty(); }
  bool has_flags() const { return !flags_.empty(); }
  /// The list or a setting says that this is the label; it is not merely the only other column.
  bool label_is_declared() const { return declared_; }

  /// `row` has count() cells. Empty if it has no label; of columns of 0 and 1, as kValueSeparator says.
  std::string label_of(const Cells& row) const;

  /// As in Part.
  std::string label_title() const { return label_ ? canonical_name(title(*label_)) : ""; }
  std::vector<std::string> label_columns() const;

  /// If there is a `split` column.
  Split split_of(const Cells& row) const;

  size_t path = 0;
  std::optional<size_t> group;
  std::optional<size_t> split;

 private:
  std::string_view title(size_t column) const { return column < header_.size() ? header_[column] : std::string_view(); }
  std::optional<size_t> titled(const std::function<bool(std::string_view)>& matches) const;
  std::optional<size_t> named(const std::string& name) const;
  std::string flag_name(size_t column) const;
  void take_named_columns(std::span<const Cells> rows, std::vector<std::string> names);
  size_t find_path(std::span<const Cells> rows, const FindsImage& finds) const;

  Cells header_;
  size_t count_;
  std::optional<size_t> label_;
  std::vector<size_t> flags_;
  std::optional<TaskKind> task_;
  bool omits_zeros_ = false;
  bool declared_ = false;
};

}  // namespace vit
